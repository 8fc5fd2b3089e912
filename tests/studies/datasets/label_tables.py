"""Edits of a hospital's label table."""

import csv


def read_label_table(worker):
    with worker.site.settings.labels.open(newline="") as file:
        return list(csv.DictReader(file))


def write_label_table(worker, rows):
    """Replace the label table of `worker` with `rows`, and index its images."""
    with worker.site.settings.labels.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    worker.index_images()


def edit_label_table(worker, edit_row):
    write_label_table(worker, [edit_row(row) for row in read_label_table(worker)])
