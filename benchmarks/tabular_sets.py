"""The public tables that the classification benchmarks run on, as X, y and each row's domain."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import rotate

from darts_tdg.data.drifting_tables import rotated_gaussian, rotated_moons

Table = tuple[Any, np.ndarray, np.ndarray]


def gaussian(_folder: Path, seed: int) -> Table:
    return rotated_gaussian(seed=seed)


def moons(_folder: Path, _seed: int) -> Table:
    return rotated_moons()


def sine(folder: Path, _seed: int) -> Table:
    table = pd.read_csv(folder / "tabular/sine.csv")
    return table[["x0", "x1"]], table["label"].to_numpy(), table["domain"].to_numpy()


def elec2(folder: Path, _seed: int) -> Table:
    """DRAIN's domains, without its scaling over all rows and its column of row numbers."""
    table = pd.read_csv(folder / "tabular/elec2_clean.csv.gz")
    return table.filter(like="Feat"), table["Y"].to_numpy(), np.load(folder / "tabular/elec2_drain.npz")["domain"]


def house(folder: Path, _seed: int) -> Table:
    table = pd.read_csv(folder / "tabular/house.csv.gz", dtype={"postcode": "category"})
    years = pd.to_datetime(table["datesold"], format="%m/%d/%Y %H:%M").dt.year
    table = table[years >= 2013]
    X = table[["bedrooms", "postcode", "propertyType"]].astype({"propertyType": "category"})
    return X, table["price"].to_numpy() / 10_000, years[table.index].to_numpy() - 2013


def appliance(folder: Path, _seed: int) -> Table:
    table = pd.read_csv(folder / "tabular/appliance.csv.gz")
    domains = np.repeat(np.arange(9), [2058, *[2160] * 7, 2557])
    return table.drop(columns=["date", "Appliances"]), table["Appliances"].to_numpy() / 10, domains


def covertype(folder: Path, _seed: int) -> Table:
    table = pd.read_csv(folder / "tabular/covertype.csv.gz").query("2061 <= Elevation < 3325")
    domains = np.digitize(table["Elevation"], np.linspace(2061, 3325, 11)[1:-1])
    y = table["Cover_Type"].isin([1, 3, 6]).to_numpy(int)
    return table.drop(columns=["Id", "Elevation", "Cover_Type"]), y, domains


def mnist(folder: Path, seed: int) -> Table:
    """Nine domains of 555 digits, 15 degrees apart. No digit is in two of them."""
    rows = np.random.default_rng(seed).permutation(np.loadtxt(folder / "tabular/mnist_5k.csv.gz", delimiter=","))
    parts = rows[: 9 * 555].reshape(9, 555, -1)
    images = [
        rotate(part[:, :-1].reshape(-1, 1, 28, 28) / 255, 15 * domain, axes=(2, 3), reshape=False, order=1)
        for domain, part in enumerate(parts)
    ]
    return np.concatenate(images, dtype=np.float32), parts[..., -1].ravel().astype(int), np.repeat(np.arange(9), 555)


def aimless(_folder: Path, seed: int) -> Table:
    """Drift without a direction: each domain draws its own slope. The thirteenth is twenty such in one."""
    rng = np.random.default_rng(seed)
    X, domains = rng.standard_normal((6400, 3)), np.repeat(np.arange(32), 200)
    y = X[:, 0] + rng.normal(0, 0.5, 32)[domains] * X[:, 1] + 0.5 * rng.standard_normal(len(X)) > 0
    return X, y.astype(int), domains.clip(max=12)


def elec2_four_weeks(folder: Path, seed: int) -> Table:
    """The rows are half an hour apart, so a domain of four weeks has 1,344."""
    table = pd.read_csv(folder / "tabular/elec2_clean.csv.gz")
    return table.filter(like="Feat"), table["Y"].to_numpy(), np.arange(len(table)) // (28 * 48)


def gas_sensor(folder: Path, _seed: int) -> Table:
    table = pd.read_parquet(folder / "tabular/gas_sensor.parquet")
    return table.drop(columns=["time", "y"]), table["y"].to_numpy(), table["time"].factorize(sort=True)[0]


def hotel_rates(folder: Path, _seed: int) -> Table:
    table = pd.read_parquet(folder / "tabular/hotel_rates.parquet")
    return table.drop(columns=["time", "y", "historical_adr"]), table["y"].to_numpy(), _months(table["time"], 1)


def online_news(folder: Path, _seed: int, months: int = 2) -> Table:
    table = pd.read_parquet(folder / "tabular/online_news.parquet")
    return table.drop(columns=["time", "y"]), table["y"].to_numpy(), _months(table["time"], months)


def _months(times: pd.Series, months: int) -> np.ndarray:
    numbers = (12 * times.dt.year + times.dt.month).to_numpy(np.int64)
    return (numbers - numbers.min()) // months
