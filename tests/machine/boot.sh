#!/usr/bin/env bash
# Runs inside the machine of tests/machine.sh, once at each of its three boots. Success reboots it, and failure ends it.
set -euo pipefail
[[ $(</etc/hostname) == machine && $0 == /source/* ]] || { echo "$0: run tests/machine.sh instead" >&2 && exit 2; }
cd "$(dirname "$0")"

readonly state=/var/lib/machine-test
mkdir -p $state
echo >>$state/boots
echo '127.0.0.1 localhost machine' >/etc/hosts
export HOME=/root TERM=dumb COLUMNS=120
run() { python3 -B -m pytest -p no:cacheprovider --no-header --verbose --capture=no --tb=short -rN "$@" || touch $state/failed; }

echo "Linux $(uname -r), $(systemctl --version | head -n1)"
case $(wc -l <$state/boots) in
  1) run test_install.py ;;
  2)
    run -k "$ONLY" test_reboot.py test_unit.py test_recipes.py test_yama.py test_paths.py test_integration.py
    run test_purge.py
    ;;
  3)
    run test_purged.py
    [[ -e $state/failed ]] || echo 'All passed.'
    systemctl poweroff
    ;;
esac
