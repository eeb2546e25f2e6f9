"""fio: writes a file through each I/O engine, reads it back and verifies it."""

from suite import Case, Suite

COMMON = "--size=2m --verify_fatal=1 --randseed=1 --eta=never"

JOBS = {
    "sync": "--ioengine=sync --rw=write --bs=512 --verify=crc32c",
    "psync-mixed": "--ioengine=psync --rw=randrw --bsrange=512-4k --verify=md5 --verify_backlog=64",
    "psync-threads": "--ioengine=psync --rw=randwrite --bs=1k --verify=sha1 --thread --numjobs=2",
    "pvsync2": "--ioengine=pvsync2 --rw=randwrite --bs=512 --verify=pattern --verify_pattern=%o",
    "splice": "--ioengine=splice --rw=write --bs=4k --verify=sha256",
    "libaio": "--ioengine=libaio --rw=randwrite --bs=1k --iodepth=4 --verify=crc32c",
    "io_uring": "--ioengine=io_uring --rw=randwrite --bs=2k --iodepth=4 --verify=crc32c",
}


def prepare() -> Suite:
    cases = [Case(name, f"fio --name={name} {COMMON} {job}") for name, job in JOBS.items()]
    return Suite(cases, files=["fio"])
