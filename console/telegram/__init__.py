"""The Telegram bot, through which listed users see and control their desks."""
