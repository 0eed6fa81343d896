"""What some models demand beyond the protocol. Each pattern matches its vendor's own names."""

import re

REFUSES_MAX_TOKENS = re.compile(r"gpt-[5-9]|o[134](-|$)")
# It reasons unless told not to, and while it does, it takes no tools and no temperature.
MUST_NOT_REASON = re.compile(r"gpt-(5\.6(-(luna|terra|sol)|$)|6-(luna|sol)|6\.1-terra)")
# With tools on offer, each of the assistant's turns must have a `reasoning_content`.
WANTS_REASONING_BACK = re.compile(r"deepseek-(reasoner|flash|v[4-9])")
WANTS_SIGNED_CALLS = re.compile(r"(models/)?gemini-[3-9]")
TAKES_LIST_OF_LANGUAGES = re.compile(r"gpt-transcribe")
