import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from spark_jobs.staypoints import clustering
from tests.spark_jobs.staypoints.helpers import convert_to_position


@pytest.fixture(scope="module")
def street():
    """Stays at random positions along 3 km, which a density-based method would chain into one cluster."""
    rng = np.random.default_rng(0)
    stays = pd.DataFrame({"east_m": rng.uniform(0, 3000, 2000), "north_m": rng.normal(0, 30, 2000)})
    return stays.assign(stay_id=stays.index, instant=stays.index, **convert_to_position(stays.east_m, stays.north_m))


def assign_cluster_ids(spark, stays, partition_count=1, published=None):
    frame = spark.createDataFrame(stays).repartition(partition_count)
    return clustering.cluster_stays(frame, 100, published).toPandas().set_index("stay_id").cluster_id.sort_index()


def test_diameter_is_bounded_and_ids_ignore_order_and_tiles(spark, street, monkeypatch):
    ids = assign_cluster_ids(spark, street)
    assert ids.index.tolist() == street.stay_id.tolist()
    diameters_m = street.groupby(ids)[["east_m", "north_m"]].apply(lambda points: pdist(points).max(initial=0))
    assert 80 < diameters_m.max() <= 100.01
    monkeypatch.setattr(clustering, "TILE_SIZE_M", 700)
    assert assign_cluster_ids(spark, street.sample(frac=1, random_state=0), 3).equals(ids)


def test_ids_survive_more_data(spark, street):
    ids = assign_cluster_ids(spark, street)
    assert assign_cluster_ids(spark, street[:1000]).isin(ids).all()
    assert assign_cluster_ids(spark, street.sample(frac=0.98, random_state=0)).drop_duplicates().isin(ids).mean() > 0.9


def test_published_ids_survive_the_removal_of_their_leaders(spark, street):
    ids = assign_cluster_ids(spark, street)
    centres = street.groupby(ids.rename("venue_id"))[["latitude", "longitude"]].median().reset_index()
    later_ids = assign_cluster_ids(spark, street[500:], published=spark.createDataFrame(centres))
    assert later_ids.index.tolist() == street.stay_id[500:].tolist()
    assert later_ids.isin(ids).mean() > 0.95 > 0.5 > assign_cluster_ids(spark, street[500:]).isin(ids).mean()
