#!/bin/sh
# Make .venv a virtual environment of the Python in .python-version. One that already is, is kept.
set -eu
version=$(cat .python-version)

has_version() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

if has_version .venv/bin/python; then
    [ -x .venv/bin/pip ] || .venv/bin/python -m ensurepip --default-pip
    exit
fi
for python in "${PYTHON:-}" "python$version" python3; do
    if has_version "$python"; then
        exec "$python" -m venv --clear .venv
    fi
done
if command -v uv >/dev/null; then
    exec uv venv --clear --seed --python "$version" .venv
fi
echo "mammofed needs Python $version, and there is no python$version on PATH." \
    "Install your distribution's package, or install uv (pipx install uv), which downloads it." \
    "If it is installed elsewhere, run make with PYTHON=/path/to/python$version." >&2
exit 1
