from recurtrees._base.arrays import Bins, Floats

class Memory:
    available: int
    resident: int
    mapped: int

def memory_now() -> Memory: ...
def cut_points(sorted: Floats, most: int, by_quantile: bool) -> Floats: ...
def bin_numbers(values: Floats, cuts: Floats) -> Bins: ...
