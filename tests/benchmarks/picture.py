"""Draws the README's picture: a run's report at its scores, and at its sentences."""

import argparse
import io
import sys
from pathlib import Path

from PIL import Image

sys.path.append(str(Path(__file__).parents[1]))
from browsing import chromium

WIDTHS, HEIGHT, GAP = {"": 720, "#sentences": 860}, 558, 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("file", type=Path, metavar="FILE")
    given = parser.parse_args()
    picture, left = Image.new("RGB", (sum(WIDTHS.values()) + GAP, HEIGHT), "lightgrey"), 0
    with chromium() as browser:
        for place, width in WIDTHS.items():
            page = browser.new_page(viewport={"width": width, "height": HEIGHT})
            page.goto((given.run / "report.html").resolve().as_uri() + place)
            picture.paste(Image.open(io.BytesIO(page.screenshot())), (left, 0))
            left += width + GAP
    picture.quantize(64).save(given.file, optimize=True)


if __name__ == "__main__":
    main()
