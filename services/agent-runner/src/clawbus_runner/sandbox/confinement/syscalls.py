"""Linux's numbers for the calls that the filter looks at."""

import os

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# Name, x86_64, aarch64. A dash where there is no such call.
_TABLE = """
    socket 41 198           socketpair 53 199       ioctl 16 29             fcntl 72 25
    open 2 -                openat 257 56           openat2 437 437         creat 85 -
    mknod 133 -             mknodat 259 33          truncate 76 45
    chmod 90 -              fchmod 91 52            fchmodat 268 53         fchmodat2 452 452
    chown 92 -              fchown 93 55            lchown 94 -             fchownat 260 54
    utime 132 -             utimes 235 -            futimesat 261 -         utimensat 280 88
    setxattr 188 5          lsetxattr 189 6         fsetxattr 190 7
    getxattr 191 8          lgetxattr 192 9         fgetxattr 193 10
    listxattr 194 11        llistxattr 195 12       flistxattr 196 13
    removexattr 197 14      lremovexattr 198 15     fremovexattr 199 16
    kill 62 129             tkill 200 130           tgkill 234 131          pidfd_send_signal 424 424
    rt_sigqueueinfo 129 138 rt_tgsigqueueinfo 297 240
    prlimit64 302 261       setpriority 141 140     ioprio_set 251 30
    sched_setparam 142 118  sched_setscheduler 144 119  sched_setaffinity 203 122  sched_setattr 314 274
    shmget 29 194           shmat 30 196            shmctl 31 195
    semget 64 190           semop 65 193            semctl 66 191           semtimedop 220 192
    msgget 68 186           msgsnd 69 189           msgrcv 70 188           msgctl 71 187
    mq_open 240 180         mq_unlink 241 181
    add_key 248 217         request_key 249 218     keyctl 250 219
    bpf 321 280             perf_event_open 298 241 userfaultfd 323 282     syslog 103 116
    fanotify_init 300 262   seccomp 317 277         io_uring_setup 425 425
    clone 56 220            clone3 435 435          unshare 272 97          setns 308 268
    execve 59 221           execveat 322 281        connect 42 203
    bind 49 200             listen 50 201
    sendto 44 206           sendmsg 46 211          sendmmsg 307 269
"""

NEWEST_KNOWN = 452


def numbers(machine: str = os.uname().machine) -> dict[str, int]:
    """Returns each call's number on an architecture, by name."""
    cells = _TABLE.split()
    column = cells[1 + list(ARCHITECTURES).index(machine) :: 3]
    return {name: int(number) for name, number in zip(cells[::3], column, strict=True) if number != "-"}
