"""The peer of `havana staypoints`: trackintel's sliding method on all cores. Arguments: INPUT.csv OUTPUT.parquet."""

import sys
import time

import geopandas
import pandas as pd
import trackintel

if __name__ == "__main__":
    points = pd.read_csv(sys.argv[1], engine="pyarrow")
    geometry = geopandas.points_from_xy(points.pop("longitude"), points.pop("latitude"), crs=4326)
    points = trackintel.Positionfixes(points.rename(columns={"time": "tracked_at"}), geometry=geometry)
    start_time = time.perf_counter()
    _, stays = points.generate_staypoints(n_jobs=-1)
    print(f"stays  {len(stays):,} ({time.perf_counter() - start_time:.1f} s)")
    stays.to_parquet(sys.argv[2])
