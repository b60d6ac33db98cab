"""Adds up squares in a process pool, which needs shared memory for its semaphores."""

import multiprocessing


def square(number: int) -> int:
    return number * number


if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        print(sum(pool.map(square, range(10))))
