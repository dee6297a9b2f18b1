def repays_start_up(tokenizer: object, size: int | None) -> bool:
    return False
