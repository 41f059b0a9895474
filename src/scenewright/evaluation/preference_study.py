"""A blind pairwise preference study of two directories of images (section 4.5)."""

import hashlib
import secrets
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from PIL import Image
from scipy.stats import binomtest

from scenewright.errors import ScenewrightError, format_error, warn
from scenewright.io.file_io import PathLike, check_writable, read_text
from scenewright.io.image_io import flatten_alpha, read_image
from scenewright.models.output import FORMATS, read_stored_prompt

VERSION = 1
QUESTIONS = {
    "quality": "Which picture is of higher quality?",
    "realism": "Which picture is more realistic?",
    "text": "Which picture matches the text better?",
}
TABLES = """
create table if not exists study (version integer, secret text, pictures text);
create table if not exists votes (pair text, voter text, question text, folder integer,
                                  primary key (pair, voter, question));
"""

Side = Literal["left", "right"]


class ImagePair(NamedTuple):
    files: tuple[Path, Path]
    text: str


class PreferenceResult(NamedTuple):
    """`share` is the fraction of the pairs with a majority that prefer the first directory, with its 95% interval."""

    pairs: int
    ties: int
    votes: int
    share: float | None = None
    interval: tuple[float, float] | None = None


class PreferenceStudy:
    """Images with the same name form a pair. `votes` is an SQLite file, which is tied to the images' digest."""

    def __init__(self, first: PathLike, second: PathLike, votes: PathLike, votes_per_pair: int = 5) -> None:
        self._path, self._votes_per_pair = Path(votes), votes_per_pair
        self.pairs = _find_pairs(Path(first), Path(second))
        digest = hashlib.sha256()
        for name, pair in self.pairs.items():
            digest.update(b"".join([name.encode(errors="replace"), *(file.read_bytes() for file in pair.files)]))
        self._digest = digest.hexdigest()
        if self._path.exists():
            self._open_study()  # reject another study's file before serving
        else:
            check_writable(self._path)

    def _open_study(self) -> str:
        """Create the tables if they are missing, validate the file, and return the secret that keys the pair IDs."""
        with self._open_database() as database:
            tables = {name for (name,) in database.execute("select name from sqlite_master where type = 'table'")}
            if not tables <= {"study", "votes"}:
                raise ScenewrightError(f"{self._path} is another program's database; name a new file")
            database.executescript(TABLES)
            row = (VERSION, secrets.token_hex(), self._digest)
            database.execute("insert into study select ?, ?, ? where not exists (select * from study)", row)
            version, secret, digest = database.execute("select * from study").fetchone()
        if version > VERSION:
            raise ScenewrightError(f"{self._path} was saved by a newer Scenewright; upgrade to open it")
        if digest != self._digest:
            raise ScenewrightError(f"{self._path} holds votes on other images, or on these in the other order")
        return secret

    @cached_property
    def _secret(self) -> str:
        """Lazy, so that only voting creates the file, and reading the results does not."""
        return self._open_study()

    @cached_property
    def _names(self) -> dict[str, str]:
        return {self._compute_hash(name): name for name in self.pairs}

    def get_next_pair(self, voter: str, skipped_ids: Collection[str] = ()) -> tuple[str | None, int]:
        """Return the ID of a least-voted pair that `voter` has neither rated nor skipped, and the number left."""
        names = self._names  # creates the tables
        with self._open_database() as database:
            ballots = database.execute("select distinct pair, voter from votes").fetchall()
        counts, rated = Counter(pair for pair, _ in ballots), {pair for pair, name in ballots if name == voter}
        rated |= {names[pair_id] for pair_id in skipped_ids if pair_id in names}
        remaining = {pair_id: counts[name] for pair_id, name in names.items() if name not in rated}
        remaining = {pair_id: count for pair_id, count in remaining.items() if count < self._votes_per_pair}
        pair_id = min(remaining, key=lambda key: (remaining[key], self._compute_hash(voter, key)), default=None)
        return pair_id, len(remaining)

    def get_prompt(self, pair_id: str) -> str:
        return self.pairs[self._get_name(pair_id)].text

    def read_image(self, voter: str, pair_id: str, side: Side) -> Image.Image:
        """Return only the pixels, since the file's metadata would reveal the model."""
        path = self.pairs[self._get_name(pair_id)].files[self._get_directory_index(voter, pair_id, side)]
        image = flatten_alpha(read_image(path))
        return Image.frombytes(image.mode, image.size, image.tobytes())

    def record_vote(self, voter: str, pair_id: str, answers: Mapping[str, Side]) -> None:
        """Only a voter's first vote on a pair counts."""
        if set(answers) != set(self.list_questions(pair_id)):
            raise ScenewrightError(f"answer each of {', '.join(self.list_questions(pair_id))}")
        name = self._get_name(pair_id)
        rows = [(name, voter, key, self._get_directory_index(voter, pair_id, side)) for key, side in answers.items()]
        with self._open_database() as database:
            database.executemany("insert or ignore into votes values (?, ?, ?, ?)", rows)

    def list_questions(self, pair_id: str) -> dict[str, str]:
        return {key: question for key, question in QUESTIONS.items() if key != "text" or self.get_prompt(pair_id)}

    def compute_results(self) -> dict[str, PreferenceResult]:
        if not self._path.exists():
            raise ScenewrightError(f"the votes file {self._path} does not exist; pass the study's file with --votes")
        votes: dict[str, dict[str, list[int]]] = {key: defaultdict(list) for key in QUESTIONS}
        with self._open_database() as database:
            for pair, question, directory in database.execute("select pair, question, folder from votes"):
                votes[question][pair].append(directory)
        return {question: _compute_result([*pairs.values()]) for question, pairs in votes.items()}

    def _get_name(self, pair_id: str) -> str:
        if pair_id not in self._names:
            raise ScenewrightError("no such pair")
        return self._names[pair_id]

    def _get_directory_index(self, voter: str, pair_id: str, side: Side) -> int:
        return (int(self._compute_hash("side", voter, pair_id), 16) + (side == "right")) % 2

    def _compute_hash(self, *parts: str) -> str:
        return hashlib.blake2b(ascii(parts).encode(), key=self._secret.encode(), digest_size=12).hexdigest()

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise ScenewrightError(f"cannot keep votes in {self._path}: {format_error(error)}") from error


def _compute_result(pairs: list[list[int]]) -> PreferenceResult:
    margins = [votes.count(0) - votes.count(1) for votes in pairs]
    decided, wins = sum(margin != 0 for margin in margins), sum(margin > 0 for margin in margins)
    counts = PreferenceResult(decided, len(pairs) - decided, sum(map(len, pairs)))
    if not decided:
        return counts
    low, high = binomtest(wins, decided).proportion_ci(method="wilson")
    return counts._replace(share=wins / decided, interval=(float(low), float(high)))


def _index_images(directory: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in sorted(directory.glob("[!.]*")):
        if file.suffix.lower() in FORMATS and files.setdefault(file.stem, file) != file:
            raise ScenewrightError(f"{files[file.stem]} and {file.name} have the same name; keep one")
    return files


def _find_pairs(first: Path, second: Path) -> dict[str, ImagePair]:
    a, b = (_index_images(directory) for directory in (first, second))
    if not a.keys() & b.keys():
        raise ScenewrightError(f"{first} and {second} have no images of the same name")
    if unpaired := sorted(a.keys() ^ b.keys()):
        warn(f"skipped {len(unpaired):,} images that are in only one directory: {', '.join(unpaired[:10])}")
    pairs = {}
    for name in sorted(a.keys() & b.keys()):
        files = a[name], b[name]
        texts = [read_text(sidecar).strip() for file in files if (sidecar := file.with_suffix(".txt")).exists()]
        texts += [read_stored_prompt(read_image(file), file) for file in files]
        pairs[name] = ImagePair(files, next(filter(None, texts), ""))
    return pairs
