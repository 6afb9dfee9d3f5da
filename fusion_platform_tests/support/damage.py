import os
import time


def flip_bit(path):
    """Changes one bit in the middle, and leaves the size and the modification time as they were."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    time.sleep(max(0, status.st_ctime + 0.02 - time.time()))  # a file system's clock moves in steps
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
