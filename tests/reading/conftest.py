import pytest

from darts_tdg import read_table


@pytest.fixture
def read(tmp_path):
    """Saves text, bytes or a DataFrame as a CSV file, and reads that."""

    def read(content, **options):
        content = content if isinstance(content, str | bytes) else content.to_csv(index=False)
        (path := tmp_path / "load.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **{"time": "date", "target": "mw"} | options)

    return read
