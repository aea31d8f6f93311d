LIMITS: tuple[int, int, int]
