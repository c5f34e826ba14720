"""A second reader of snapshots, which follows docs/snapshot-format.md, and a way to forge one."""

import json
import struct

import xxhash
import zstandard

PAGE = 65536
NULL = "0" * 32


class Reader:
    def __init__(self, folder):
        self.folder = folder
        self.pack = (folder / "chunks.pack").read_bytes()
        # An unfinished snapshot may end in part of an entry, and part of a line.
        index = (folder / "chunks.index").read_bytes()
        entries = struct.iter_unpack("<QQQII", index[: len(index) - len(index) % 32])
        self.index = {f"{high:016x}{low:016x}": place for low, high, *place in entries}
        self.records = []
        for line in (folder / "journal.jsonl").read_bytes().split(b"\n")[:-1]:
            record = json.loads(line)
            assert record.pop("check") == xxhash.xxh3_128_hexdigest(
                line[: line.rindex(b',"check":')]
            )
            self.records.append(record)

    def of_type(self, name):
        return [record for record in self.records if record["type"] == name]

    def chunk(self, digest):
        offset, stored_size, size = self.index[digest]
        data = self.pack[offset : offset + stored_size]
        if stored_size != size:
            data = zstandard.decompress(data)
        assert xxhash.xxh3_128_hexdigest(data) == digest
        return data

    def blob(self, blob):
        pages = -(-blob["size"] // PAGE)
        level = {0: blob["root"]} if blob["root"] != NULL else {}
        width = pages
        while width > 1:
            level = {
                256 * place + i: f"{high:016x}{low:016x}"
                for place, digest in level.items()
                for i, (low, high) in enumerate(struct.iter_unpack("<QQ", self.chunk(digest)))
                if low or high
            }
            width = -(-width // 256)
        data = bytearray(blob["size"])
        for page, digest in level.items():
            chunk = self.chunk(digest)
            data[page * PAGE : page * PAGE + len(chunk)] = chunk
        return bytes(data)

    def store(self, data):
        """Adds at most a page of data, and returns its blob."""
        digest = xxhash.xxh3_128_intdigest(data)
        entry = struct.pack(
            "<QQQII", digest % 2**64, digest >> 64, len(self.pack), *[len(data)] * 2
        )
        self.pack += data
        (self.folder / "chunks.pack").write_bytes(self.pack)
        with (self.folder / "chunks.index").open("ab") as index:
            index.write(entry)
            sizes = {"chunks.pack": len(self.pack), "chunks.index": index.tell()}
        edit_manifest(self.folder, lambda manifest: manifest["sizes"].update(sizes))
        return {"size": len(data), "root": f"{digest:032x}"}

    def rewrite(self):
        """Saves changed records with good checksums, as a hostile writer would."""
        journal = b""
        for record in self.records:
            body = json.dumps(record, separators=(",", ":")).encode()[:-1]
            journal += body + f',"check":"{xxhash.xxh3_128_hexdigest(body)}"}}\n'.encode()
        (self.folder / "journal.jsonl").write_bytes(journal)
        edit_manifest(
            self.folder, lambda manifest: manifest["sizes"].update({"journal.jsonl": len(journal)})
        )


def edit_manifest(folder, edit):
    manifest = json.loads((folder / "snapshot.json").read_text())
    edit(manifest)
    (folder / "snapshot.json").write_text(json.dumps(manifest))
