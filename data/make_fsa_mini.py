"""Make fsa-mini/ from a directory that has the sample's images/ and metadata.csv.

    uv run data/make_fsa_mini.py "$SEMFEAT_DATA/collections/fsa"

The selection depends only on the metadata and the seed, never on the pixels.
"""

import html
import shutil
import sys
from pathlib import Path

import pandas as pd
from PIL import Image

OUTPUT_DIRECTORY = Path(__file__).with_name("fsa-mini")
PHOTOGRAPHER_COUNT, SHOOTS_PER_PHOTOGRAPHER, IMAGES_PER_PHOTOGRAPHER = 5, 12, 30
MAX_SIDE, JPEG_QUALITY = 448, 72


def read_metadata(directory: Path) -> pd.DataFrame:
    """Read the table, without the rows whose file name and identifier disagree."""
    table = pd.read_csv(directory / "metadata.csv").drop_duplicates("filepath")
    table["path"] = table["filepath"].str.removeprefix("images/")
    table = table[table["path"].str[:7] == table["call_number"].str[-7:]]
    table["caption"] = table["caption"].map(html.unescape).str.strip()
    table["date"] = table["year"].astype(str) + table["month"].map("-{:02}".format)
    table["shoot"] = table["photographer"] + ", " + table["city"] + ", " + table["date"]
    return table.rename(columns={"city": "place", "call_number": "loc_id"})


def select_images(rows: pd.DataFrame) -> pd.DataFrame:
    """Take one photographer's largest shoots from each year in turn, then images from each."""
    shoots = rows.groupby(["shoot", "year"], sort=False).size().reset_index(name="image_count")
    shoots = shoots.sort_values("image_count", ascending=False, kind="stable")
    shoots = take_round_robin(shoots, "year", SHOOTS_PER_PHOTOGRAPHER)
    rows = rows[rows["shoot"].isin(shoots["shoot"])]
    return take_round_robin(rows, "shoot", IMAGES_PER_PHOTOGRAPHER)


def take_round_robin(rows: pd.DataFrame, column: str, row_count: int) -> pd.DataFrame:
    """Take the first row of each value of ``column``, then the second, up to ``row_count`` rows."""
    return rows.iloc[rows.groupby(column).cumcount().to_numpy().argsort(stable=True)[:row_count]]


def write_dataset(directory: Path) -> None:
    """Replace the output directory with the selected images and their metadata."""
    table = read_metadata(directory).sample(frac=1, random_state=0)
    photographers = table["photographer"].value_counts().index[:PHOTOGRAPHER_COUNT]
    table = pd.concat(select_images(table[table["photographer"] == p]) for p in photographers)
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir()
    for row in table.itertuples():
        image = Image.open(directory / row.filepath).convert("RGB")
        image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
        image.info.clear()
        image.save(OUTPUT_DIRECTORY / row.path, quality=JPEG_QUALITY, optimize=True)
    columns = ["photographer", "year", "date", "state", "place", "shoot", "caption", "loc_id"]
    table = table.sort_values("path")[["path", *columns]]
    table.to_csv(OUTPUT_DIRECTORY / "metadata.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    write_dataset(Path(sys.argv[1]))
