#!/usr/bin/env bash
# Installs Biome and tsc, and runs both on every script but those listed here. Arguments go to Biome, as --write.
set -euo pipefail
cd "$(dirname "$0")/.."

# Older than these checks. Add nothing to the list.
exempt="workbench/ui/experiment/plan.js
workbench/ui/experiment/prompts.js
workbench/ui/experiment/setup.js
workbench/ui/kit/dom.js
workbench/ui/settings/chain.js
workbench/ui/settings/columns.js
workbench/ui/settings/editor.js
workbench/ui/settings/fields.js"

npm install --no-package-lock --no-audit --no-fund --loglevel=error >&2
mapfile -t scripts < <(git ls-files --cached --others --exclude-standard '*.js' '*.mjs' | grep -vxF "$exempt")
status=0
npx biome check --error-on-warnings "$@" "${scripts[@]}" || status=1

# tsc has no way to import a script without checking it. Its indented lines only elaborate on an error.
report=$(npx tsc --pretty false 2>&1) || [ -n "$report" ]
if grep -vF "$exempt" <<<"$report" | grep '^[^ ]'; then status=1; fi
exit $status
