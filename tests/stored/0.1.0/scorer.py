def chance(rows):
    return (0.8 * rows["skill"] + 0.1 * (rows["sex"] == "M") + rows["age"] / 500).clip(0, 1)
