"""Runs the gateway's watcher. Installed systemd and launchd units name this module, so it must not move."""

from clawbus.host.watcher import main

if __name__ == "__main__":
    main()
