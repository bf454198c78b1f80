"""The lab's list of inputs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from typecv_tk.sfm.ingest.inputs import Input, with_distinct_labels
from typecv_tk.sfm.options import Options, for_input
from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.widgets import lifetime
from typecv_tk.widgets.lab_plan import Entry, Plan
from typecv_tk.widgets.lab_row import InputRow
from typecv_tk.widgets.parts import Column


class InputList(Column):
    """A row for each input. Masks that are painted go into the folder `masks`."""

    children: Sequence[InputRow]

    def __init__(self, masks: Path, on_change: Callable[[], None]):
        super().__init__()
        self.add_class("tk-inputs")
        self._masks, self._on_change = masks, on_change

    @property
    def rows(self) -> list[InputRow]:
        """Those that have not been removed."""
        return [row for row in self.children if not row.is_removed]

    @property
    def files(self) -> list[Path]:
        """Those of all the rows, where they lie now."""
        return [file for row in self.children for file in row.input.files]

    def fill(self, plan: Plan, made: Plan) -> None:
        """With the rows of `plan`, and as removed ones those that only `made` has."""
        rows = [InputRow(entry, self._masks, self._on_change) for entry in plan.entries]
        present = {entry.input.id for entry in plan.entries}
        for number, entry in enumerate(made.entries):
            if entry.input.id not in present:
                rows.insert(number, row := InputRow(entry, self._masks, self._on_change))
                row.set_removed(True)
        self._set_rows(rows)

    def add(self, inputs: Sequence[Input], options: Options) -> None:
        """An input that has a row already, or had one before it moved, takes that row again."""
        rows = list(self.children)
        free = list(rows)
        for item in inputs:
            if row := next((row for row in free if _is_row_of(row, item)), None):
                free.remove(row)
                row.read(item)
                row.set_removed(False)
            else:
                rows.append(row := InputRow(Entry(item), self._masks, self._on_change))
            if ratio := for_input(options.focal_ratio, item.id):
                row.fields["focal_mm"].value = f"{ratio * row.entry.long_side_mm:.6g}"
            if (lens := for_input(options.lens, item.id)) not in (None, "auto"):
                row.fields["lens"].value = lens
        self._set_rows(rows)

    def forget_removed(self, made: Plan) -> None:
        """Drop the removed rows, but for those that are in the map."""
        used = {entry.pixels for entry in made.entries}
        self._set_rows([r for r in self.children if not r.is_removed or r.entry.pixels in used])

    def show(self, result: Reconstruction | None, made: Plan) -> None:
        """Give each row what `result`, which came of `made`, says of it."""
        unclaimed = dict(enumerate(made.entries))
        for row in self.children:
            own = (n for n, e in unclaimed.items() if e.input.content_id == row.input.content_id)
            number = next(own, None)
            if result and number is not None:
                row.show(number, result.sources[number], unclaimed.pop(number))
            else:
                row.show(None, None, None)

    def _set_rows(self, rows: list[InputRow]) -> None:
        gone = [row for row in self.children if row not in rows]
        self.children = rows
        lifetime.close_all(gone)
        for row, item in zip(rows, with_distinct_labels([row.input for row in rows]), strict=True):
            row.input = item


def _is_row_of(row: InputRow, item: Input) -> bool:
    is_there = all(file.exists() for file in row.input.files)
    is_same = row.input.id == item.id and (row.is_removed or not is_there)
    return is_same or row.input.files == item.files
