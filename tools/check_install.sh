#!/usr/bin/env bash
# Installs the wheel, and then the git URL, into a clean environment outside the checkout. Each must serve the
# page and run a preset, from a folder that has data folders named like two of our packages.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server" 2>/dev/null; rm -rf "$scratch"' EXIT
bin=$scratch/venv/bin
export CMAKE_ARGS=${CMAKE_ARGS:--DLLAVA_BUILD=OFF}

use() {
    export WORKBENCH_HOME=$scratch/home-$1
    "$bin/python" -c 'import sys, experiments, storage, workbench
assert all(package.__file__.startswith(sys.prefix) for package in (experiments, storage, workbench))'
    # This preset needs the OpenCL kernels, a prompt set and the migrations.
    "$bin/workbench" run rope --json
    port=$("$bin/python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    "$bin/workbench" ui --port "$port" &
    server=$!
    "$bin/python" - "$port" <<'PYTHON'
import sys, time, urllib.request

for _ in range(240):
    try:
        page = urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}", timeout=30).read().decode()
        sys.exit(None if "Decoding Workbench" in page else "the page is not the workbench")
    except OSError:
        time.sleep(0.5)
sys.exit("the page was never served")
PYTHON
    kill "$server"
    wait "$server" || [ $? = 130 ]
    server=
    echo "The $1 installs and runs."
}

"$project/.venv/bin/python" -m build --wheel --outdir "$scratch/dist" "$project" >/dev/null
"$project/.venv/bin/python" -m venv "$scratch/venv"
mkdir -p "$scratch/user/experiments" "$scratch/user/storage"
touch "$scratch/user/experiments/notes.txt" "$scratch/user/storage/results.csv"
cd "$scratch/user"

"$bin/pip" install --quiet --constraint "$project/requirements.txt" "$scratch"/dist/*.whl
use wheel
"$bin/pip" uninstall --quiet --yes decoding-workbench
"$bin/pip" install --quiet --constraint "$project/requirements.txt" "git+file://$project"
use git-url
