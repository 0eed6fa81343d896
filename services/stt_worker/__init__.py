"""The stt-worker role: transcribes chunks, and has finished meetings summarised."""
