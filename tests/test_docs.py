import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
    done = subprocess.run(["bash", "-ec", script], capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_readmes_tour_runs_quietly(tmp_path):
    (tmp_path / "train.py").write_text((ROOT / "train.py").read_text())
    (tmp_path / "data").symlink_to(ROOT / "data")
    (tour,) = [block for block in blocks("README.md", "bash") if "attnsent explain" in block]
    done = shell(tour, tmp_path)
    assert "Warning" not in done.stderr
    assert all(
        part in done.stdout for part in ("95% interval", "data=yelp", "wandb sync", "leader")
    )
    assert (tmp_path / "model/model.onnx").exists()
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 1201


def test_the_extending_page_works_as_written(tmp_path, python):
    for block in blocks("docs/extending.md", "(?:python|yaml)"):
        path = tmp_path / block.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)
    (commands,) = blocks("docs/extending.md", "bash")
    assert shell(commands, tmp_path).stdout.splitlines()[-1].startswith("angry")
    assert python("plain.py").stdout.splitlines()[-1] == "positive"


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
