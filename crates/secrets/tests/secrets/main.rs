mod redactor;
mod secrets;
