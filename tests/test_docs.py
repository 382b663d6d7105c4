"""Runs the manual's commands and examples as they are written, one page after another, in one directory."""

import re
import shlex
import shutil

import pytest
import yaml

from havana.cli import build_parser
from havana.config.settings import Config
from tests.commands import ROOT, run_command

PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/*.md"))]
# These need a cluster, the real data or hours, or have a test of their own. Their `havana` lines are only parsed.
NOT_RUN = r"make (demo|install)|--master|--nnodes|sbatch|kubectl|benchmarks/|havana evaluate|class Rhythm"


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def find_runnable_blocks(page, language):
    return [block for block in find_code_blocks(page, language) if not re.search(NOT_RUN, block)]


def run_examples(page, directory, **variables):
    for language, interpreter in (("sh", "bash -euc"), ("python", "python -c")):
        for block in find_runnable_blocks(page, language):
            # Petastorm has its own environment, which only a checkout can make.
            if (directory / "Makefile").exists() or "petastorm" not in block:
                run_command(f"{interpreter} {shlex.quote(block)}", directory, **variables)


def run_readme_commands(directory, **variables):
    run_command("havana sample checkins", directory, **variables)
    shutil.copy(directory / "checkins/checkins.csv", directory)
    for block in find_runnable_blocks("README.md", "sh"):
        run_command(f"bash -euc {shlex.quote(block)}", directory, **variables)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A checkout in which the README's examples have run."""
    directory = tmp_path_factory.mktemp("manual")
    for name in ("havana", "spark_jobs", "conf", ".venv", ".venv-petastorm"):
        (directory / name).symlink_to(ROOT / name)
    (directory / "Makefile").write_text(f"petastorm:\n\t$(MAKE) -C {ROOT} petastorm\n")
    run_readme_commands(directory)
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES[1:] if find_runnable_blocks(page, "(?:sh|python)")])
def test_examples_run(checkout, page):
    run_examples(page, checkout)


@pytest.mark.parametrize("page", PAGES)
def test_flags_settings_and_links_exist(page):
    for block in find_code_blocks(page, "sh"):
        for line in re.findall(
            r"(?<![\w/=-])havana ([a-z]+ .*?)\)?(?: +#.*)?$", block.replace("\\\n", ""), re.MULTILINE
        ):
            build_parser().parse_args(shlex.split(line.replace("s3://", "")))
    for block in find_code_blocks(page, "yaml"):
        Config(**yaml.safe_load(block)).check_sections()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
