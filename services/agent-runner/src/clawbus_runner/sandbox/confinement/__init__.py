"""Has the operating system confine a command: Landlock and seccomp on Linux, Seatbelt on macOS."""
