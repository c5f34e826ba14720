"""A second reader of snapshots, which follows docs/snapshot-format.md, and a way to forge one."""

import json
import struct

import numpy as np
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

    def operator(self, launch):
        """The launch's operator record, or None. The last record with its id counts."""
        by_id = {record["id"]: record for record in self.of_type("operator")}
        return by_id[launch["operator"]] if "operator" in launch else None

    def tensor(self, launch, name):
        """A tensor's values before the launch, for a type that NumPy has."""
        (tensor,) = [each for each in self.operator(launch)["tensors"] if each["name"] == name]
        dtype = np.dtype(f"{tensor['type'][0]}{int(tensor['type'][1:]) // 8}")
        strides = [stride * dtype.itemsize for stride in tensor["strides"]]
        for buffer in launch["buffers"]:
            offset = int(tensor["address"], 16) - int(buffer["address"], 16)
            if 0 <= offset < buffer["contents"]["size"]:
                memory = self.blob(buffer["contents"])
                return np.ndarray(tensor["shape"], dtype, memory, offset, strides)
        return None

    def store_chunk(self, data):
        digest = xxhash.xxh3_128_intdigest(data)
        if f"{digest:032x}" in self.index:
            return digest
        place = (len(self.pack), len(data), len(data))
        self.index[f"{digest:032x}"] = place
        self.pack += data
        (self.folder / "chunks.pack").write_bytes(self.pack)
        with (self.folder / "chunks.index").open("ab") as index:
            index.write(struct.pack("<QQQII", digest % 2**64, digest >> 64, *place))
            sizes = {"chunks.pack": len(self.pack), "chunks.index": index.tell()}
        edit_manifest(self.folder, lambda manifest: manifest["sizes"].update(sizes))
        return digest

    def store(self, data):
        """Adds at most 256 pages of data, and returns its blob."""
        pages = [data[at : at + PAGE] for at in range(0, len(data), PAGE)] or [b""]
        digests = [self.store_chunk(page) if any(page) else 0 for page in pages]
        root = digests[0]
        if len(digests) > 1 and any(digests):
            node = b"".join(digest.to_bytes(16, "little") for digest in digests)
            root = self.store_chunk(node.ljust(4096, b"\0"))
        return {"size": len(data), "root": f"{root:032x}"}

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
