"""Writes conversations as the two generations of OpenClaw store them."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import NAMESPACE_URL, uuid5

import zstandard

START = datetime(2026, 3, 1, 8, tzinfo=UTC)
COMPRESSED_FROM = 400
TABLES = """
    CREATE TABLE session_nodes (session_key TEXT, current_session_id TEXT, entry_json TEXT, spawned_by TEXT);
    CREATE TABLE session_windows (session_id TEXT, session_key TEXT, created_at INTEGER);
    CREATE TABLE transcript_events (session_id TEXT, seq INTEGER, event_json TEXT, event_zstd BLOB);
"""


class Transcript:
    def __init__(self, name, generation):
        self.id = str(uuid5(NAMESPACE_URL, name))
        self.generation = generation
        self.rows = [json.dumps({"type": "session", "version": 3, "id": self.id})]
        self.last = None

    def add(self, kind, **fields):
        time = (START + timedelta(minutes=len(self.rows))).isoformat().replace("+00:00", "Z")
        entry = {"type": kind, "id": f"{len(self.rows):08x}", "parentId": self.last, "timestamp": time}
        self.rows.append(json.dumps(entry | fields))
        self.last = entry["id"]
        return self.last

    def user(self, text, *blocks, sender=None, **about):
        message = {"role": "user"}
        if sender and self.generation == "old":
            noted = json.dumps({"sender_id": sender, **about}, indent=2)
            text = f"Conversation info (untrusted metadata):\n```json\n{noted}\n```\n\n{text}"
        elif sender:
            message["__openclaw"] = {"senderId": sender, "transport": {"channel": "telegram"}}
        is_plain = self.generation == "new" and not blocks
        content = text if is_plain else [{"type": "text", "text": text}, *blocks]
        return self.add("message", message=message | {"content": content})

    def assistant(self, text="", calls=(), provider="fake", model="main"):
        content = [{"type": "text", "text": text}] if text else []
        content += [
            {"type": "toolCall", "id": id_, "name": "read", "arguments": {"path": id_}} for id_ in calls
        ]
        message = {"role": "assistant", "content": content, "provider": provider, "model": model}
        return self.add("message", message=message)

    def result(self, call, text):
        content = [{"type": "text", "text": text}]
        message = {"role": "toolResult", "toolCallId": call, "toolName": "read", "content": content}
        return self.add("message", message=message)

    def turn(self, question, answer, **about):
        first = self.user(question, **about)
        self.assistant(answer)
        return first


class Source:
    """A home with one agent, of the generation `old` or `new`."""

    def __init__(self, root, generation):
        self.root = root
        self.generation = generation
        self.agent = "main"
        self.sessions = {}

    def session(self, rest, **entry):
        """A new transcript. An earlier one of the same key has been reset."""
        key = f"agent:{self.agent}:{rest}"
        earlier = self.sessions.get(key, ({}, []))[1]
        transcript = Transcript(f"{rest} {len(earlier)}", self.generation)
        self.sessions[key] = entry | {"sessionId": transcript.id}, [*earlier, transcript]
        return transcript

    def save(self):
        (self._save_files if self.generation == "old" else self._save_database)()
        return self.root

    def _save_files(self):
        folder = self.root / f"agents/{self.agent}/sessions"
        folder.mkdir(parents=True, exist_ok=True)
        index = {}
        for key, (entry, transcripts) in self.sessions.items():
            for each in transcripts:
                (folder / f"{each.id}.jsonl").unlink(missing_ok=True)
                suffix = "" if each is transcripts[-1] else ".reset.2026-03-02T04-00-00.000Z"
                (folder / f"{each.id}.jsonl{suffix}").write_text("\n".join(each.rows) + "\n")
            index[key] = entry | {"sessionFile": f"C:\\Users\\me\\sessions\\{transcripts[-1].id}.jsonl"}
        (folder / "sessions.json").write_text(json.dumps(index))

    def _save_database(self):
        file = self.root / f"agents/{self.agent}/agent/openclaw-agent.sqlite"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        pack = zstandard.ZstdCompressor().compress
        with closing(sqlite3.connect(file)) as database, database:
            database.executescript(TABLES)
            for key, (entry, transcripts) in self.sessions.items():
                node = (key, transcripts[-1].id, json.dumps(entry), entry.get("spawnedBy"))
                database.execute("INSERT INTO session_nodes VALUES (?, ?, ?, ?)", node)
                for place, each in enumerate(transcripts):
                    database.execute("INSERT INTO session_windows VALUES (?, ?, ?)", (each.id, key, place))
                    rows = (
                        (
                            each.id,
                            seq,
                            *((row, None) if len(row) < COMPRESSED_FROM else (None, pack(row.encode()))),
                        )
                        for seq, row in enumerate(each.rows, 1)
                    )
                    database.executemany("INSERT INTO transcript_events VALUES (?, ?, ?, ?)", rows)
