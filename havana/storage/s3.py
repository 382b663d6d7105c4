"""Connects to S3 with the standard AWS settings: environment variables, ~/.aws, or the machine's role."""

import os
import re
from typing import Any

from upath import UPath

from havana.errors import TransientError, UserError, is_transient


def open_s3(location: str) -> UPath:
    """Return the path for `location` (`bucket/key`), after one request that detects wrong settings early."""
    # Slow imports that local runs do not need.
    from botocore.exceptions import BotoCoreError, NoCredentialsError, SSLError

    bucket, _, key = location.partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket):  # never printed, because it can be `key:secret@bucket`
        raise UserError("write an S3 address as s3://bucket/directory. Credentials belong in the usual AWS settings.")
    key = key.strip("/")
    region_options: dict[str, Any] = {"client_kwargs": {"region_name": region}} if (region := _get_region()) else {}
    # Other processes change the directory, so listings must not be cached.
    path = UPath(f"s3://{bucket}/{key}", use_listings_cache=False, **region_options)
    try:
        # With the final slash, a policy that allows the prefix `directory/*` allows this request.
        path.fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=re.split(r"[*?[]", key and f"{key}/")[0], MaxKeys=1)
    except NoCredentialsError:
        cause = "there are no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    except PermissionError:
        cause = "S3 refuses these AWS credentials. Check them, and their permissions on the bucket"
    except FileNotFoundError:
        cause = f"there is no bucket {bucket}. Create it, or check its name"
    except (BotoCoreError, OSError, ValueError) as error:
        if isinstance(error, SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
            cause = "the server's certificate is not trusted. Set AWS_CA_BUNDLE to its authority's PEM file"
        elif is_transient(error):
            raise TransientError(
                f"cannot use {path}: S3 does not answer ({getattr(error, 'strerror', None) or type(error).__name__}). "
                "Run the same command again. If that fails too, check the network and AWS_ENDPOINT_URL."
            ) from None
        else:
            cause = f"the AWS settings are invalid ({type(error).__name__}). Check AWS_PROFILE and AWS_ENDPOINT_URL"
    else:
        return path
    raise UserError(f"cannot use {path}: {cause}.")


def get_executor_s3_options() -> dict[str, Any]:
    """Return the driver's S3 settings as s3fs options, without expiring credentials, which each machine renews."""
    from botocore.config import Config
    from botocore.credentials import RefreshableCredentials
    from botocore.session import get_session

    session = get_session()
    configured, default = (
        session.create_client("s3", _get_region(), config=Config(ignore_configured_endpoint_urls=is_ignored)).meta
        for is_ignored in (None, True)
    )
    options: dict[str, Any] = {"client_kwargs": {"region_name": configured.region_name}}
    options["endpoint_url"] = configured.endpoint_url if configured.endpoint_url != default.endpoint_url else None
    if (credentials := session.get_credentials()) and not isinstance(credentials, RefreshableCredentials):
        options |= {"key": credentials.access_key, "secret": credentials.secret_key, "token": credentials.token}
    return options


def find_ca_bundle() -> str | None:
    """Return the path in AWS_CA_BUNDLE, or in the profile's `ca_bundle`."""
    from botocore.session import get_session

    return get_session().get_config_variable("ca_bundle")


def _get_region() -> str | None:
    """botocore reads only AWS_DEFAULT_REGION. Every other AWS SDK reads AWS_REGION, which EKS and ECS set."""
    return os.environ.get("AWS_REGION") or None
