"""The notebook, and the password that guards it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import requests

from tools.deploy.containers import DEPLOY, ROOT, Image, answers, running

JUPYTER = ROOT / ".venv/bin/jupyter"


def test_runs_from_top_to_bottom(image: Image, tmp_path: Path) -> None:
    env = {
        "PATH": f"{image.files}/usr/bin:{JUPYTER.parent}:{os.defpath}",
        "HOME": str(tmp_path),
        "PHOTOS": f"{os.environ['SHARED']}/photos",
    }
    result = ROOT / "build/compare.ipynb"
    command = [JUPYTER, "nbconvert", "--execute", "--to=notebook", f"--output={result}", "compare.ipynb"]
    subprocess.run(list(map(str, command)), cwd=DEPLOY / "notebook", env=env, check=True)
    outputs = [output for cell in json.loads(result.read_text())["cells"] for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert "the same top class on" in "".join(line for output in outputs for line in output.get("text", []))


def test_demands_the_password(tmp_path: Path) -> None:
    shutil.copy(DEPLOY / "notebook/jupyter_server_config.py", tmp_path)
    env = {"PATH": str(JUPYTER.parent), "HOME": str(tmp_path), "JUPYTER_CONFIG_DIR": str(tmp_path)}
    server = [str(JUPYTER), "lab", "--ip=127.0.0.1", "--allow-root"]
    refused = subprocess.run(server, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
    assert refused.returncode != 0 and "NOTEBOOK_PASSWORD" in refused.stderr

    with running(server, answers(8888, "/login"), cwd=tmp_path, env=env | {"NOTEBOOK_PASSWORD": "right\n"}):
        for password, status in [("", 403), ("wrong", 403), ("right", 200)]:
            session, url = requests.Session(), "http://127.0.0.1:8888"
            session.trust_env = False
            session.get(f"{url}/login")
            session.post(f"{url}/login", {"password": password, "_xsrf": session.cookies["_xsrf"]})
            assert session.get(f"{url}/api/contents").status_code == status
