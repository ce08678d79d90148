__version__ = "0.3.0"
OLDEST_SERVER = "0.3.0"


def is_older(version: str, other: str) -> bool:
    def numbers(text: str) -> list[int]:
        return [int(word) if word.isdecimal() else 0 for word in text.split(".")]

    return numbers(version) < numbers(other)
