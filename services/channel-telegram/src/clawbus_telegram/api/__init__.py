"""The Bot API adapter. Only this package imports aiogram."""
