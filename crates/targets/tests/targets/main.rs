mod api;
mod csv;
mod openssh;
mod proxy;
mod sftp;
