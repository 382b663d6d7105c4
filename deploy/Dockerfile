# One image for the driver, the executors and the trainer. From the checkout: docker build -f deploy/Dockerfile .
# torch 2.15 includes CUDA 13.2, so a GPU node needs only NVIDIA's driver, version 580 or newer.
FROM python:3.11-slim-bookworm

# The Java package needs /usr/share/man/man1, LightGBM needs libgomp1, and spark-submit needs procps.
RUN mkdir -p /usr/share/man/man1 \
    && apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home havana \
    && install --directory --owner havana /opt/havana

# A numeric user id, so that Kubernetes can verify runAsNonRoot.
USER 1000
COPY --chown=1000 . /opt/havana
# GKE mounts the driver at /usr/local/nvidia, and does not add it to any search path.
ENV PATH=/opt/havana/.venv/bin:$PATH:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    SPARK_HOME=/opt/havana/.venv/lib/python3.11/site-packages/pyspark
RUN python -m venv /opt/havana/.venv \
    && /opt/havana/.venv/bin/pip install --no-cache-dir --editable /opt/havana 'torch==2.15.*' \
    && havana setup --s3 --names

# Outside the checkout, so that executors run the code that the driver sends them.
WORKDIR /home/havana
# -g sends SIGTERM to the whole process group, which `step.sh all` relies on.
ENTRYPOINT ["tini", "-g", "--", "/opt/havana/deploy/entrypoint.sh"]
CMD ["/opt/havana/deploy/step.sh", "all"]
