"""Whatever the new data, a run gives what a fresh run would, or pauses.

The model is right about the data that it is asked about, but cuts corners in its scripts.
"""

import os
import random

import pandas as pd
import pytest
from planning import approved, step
from scripting import scripts

SEEDS = range(int(os.environ.get("DSH_TEST_SEEDS", 8)))
REGIONS = ["North", "South", "East", "West", "Centre"]
STEP = step("Totals", "inputs: in", "outputs: totals.json", say="Total the net amount per region.")
SCRIPT = """import glob, json
import pandas as pd
frames = []
for name in {names}:
    is_book = name.endswith("xlsx")
    sheets = pd.read_excel(name, sheet_name={sheets}) if is_book else {{"": pd.read_csv(name)}}
    frames += [sheet{rows} for sheet in sheets.values()]
df = pd.concat(frames)
df["net"] = {net}
totals = df.groupby("region").net.sum(){regions}
json.dump({result}, open("totals.json", "w"))
"""
CORNERS = ["none", "names", "sheets", "rows", "regions", "answer", "part of the answer"]


class Data:
    def __init__(self, folder, chance):
        self.folder, self.chance, self.files = folder / "in", chance, {}
        self.folder.mkdir()
        self.add_file()

    def row(self):
        return {"region": self.chance.choice(REGIONS), "amount": self.chance.randint(200, 999)}

    def table(self):
        return [self.row() for _ in range(self.chance.randint(3, 5))]

    def any_table(self):
        return self.chance.choice([t for sheets in self.files.values() for t in sheets.values()])

    def add_file(self):
        name = f"f{self.chance.randrange(10**6)}.{self.chance.choice(['csv', 'xlsx'])}"
        self.files[name] = {"First": self.table()}

    def remove_file(self):
        if len(self.files) > 1:
            del self.files[self.chance.choice(list(self.files))]

    def change_value(self):
        self.chance.choice(self.any_table()).update(self.row())

    def add_row(self):
        table = self.any_table()
        table.append(table[0] | self.row())

    def remove_row(self):
        if len(table := self.any_table()) > 3:
            table.pop()

    def toggle_column(self):
        for row in self.any_table():
            if row.pop("refund", None) is None:
                row["refund"] = self.chance.randint(101, 199)

    def toggle_sheet(self):
        for name, sheets in self.files.items():
            if name.endswith("xlsx") and not sheets.pop("Second", None):
                sheets["Second"] = self.table()

    def save(self):
        for path in self.folder.iterdir():
            path.unlink()
        for name, sheets in self.files.items():
            if name.endswith("csv"):
                pd.DataFrame(sheets["First"]).to_csv(self.folder / name, index=False)
                continue
            with pd.ExcelWriter(self.folder / name) as book:
                for sheet, rows in sheets.items():
                    pd.DataFrame(rows).to_excel(book, sheet_name=sheet, index=False)

    def tables(self):
        return [table for sheets in self.files.values() for table in sheets.values()]

    def totals(self):
        totals = {}
        for row in (row for table in self.tables() for row in table):
            net = row["amount"] - row.get("refund", 0)
            totals[row["region"]] = totals.get(row["region"], 0) + net
        return totals

    def script(self, corner):
        """Right for the data as it is now."""
        totals, names = self.totals(), [f"in/{name}" for name in self.files]
        books = {tuple(sheets) for name, sheets in self.files.items() if name.endswith("xlsx")}
        has_refunds = any("refund" in table[0] for table in self.tables())
        computed, first = "{region: int(net) for region, net in totals.items()}", min(totals)
        results = {
            "answer": totals,
            "part of the answer": f"{computed} | { ({first: totals[first]}) }",
        }
        return SCRIPT.format(
            names=names if corner == "names" else 'glob.glob("in/*")',
            sheets=list(*books) if corner == "sheets" and len(books) == 1 else None,
            rows=f"[:{max(map(len, self.tables()))}]" if corner == "rows" else "",
            net="df.amount - df.refund.fillna(0)" if has_refunds else "df.amount",
            regions=f"[{list(totals)}]" if corner == "regions" else "",
            result=results.get(corner, computed),
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_old_code_never_gives_a_wrong_result_on_new_data(folder, model, seed):
    chance = random.Random(seed)
    data, corner = Data(folder, chance), CORNERS[seed % len(CORNERS)]
    changes = [data.add_file, data.remove_file, data.toggle_column, data.toggle_sheet]
    changes += [data.change_value, data.add_row, data.remove_row] * 2
    model.script = scripts(lambda _: data.script(corner))
    data.save()
    handle = approved(STEP)
    for _ in range(7):
        view = handle.run()
        assert (view.status, handle.output("totals.json")) == ("done", data.totals())
        is_plain_code = corner in ("none", "names", "sheets")
        assert not (is_plain_code and view.steps[0].not_kept)
        chance.choice(changes)()
        data.save()
