//! The plugin against a small stand-in for the API server, which answers only lists.

#![cfg(test)]

mod accept;
mod import;
mod moves;

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::{Command, Output},
};

use serde_json::{Value, json};

/// Runs the plugin in the namespace `erase`. `items` gets each request's first line, and answers it.
/// A `Status` in place of the items is sent as an error.
fn run_plugin(
    arguments: &[&str],
    mut items: impl FnMut(&str) -> Vec<Value> + Send + 'static,
) -> Output {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(|it| answer(it, &mut items)));
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let content = json!({
        "clusters": [{"name": "test", "cluster": {"server": server}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "namespace": "erase"}}],
        "current-context": "test",
    });
    std::fs::write(&kubeconfig, content.to_string()).unwrap();
    Command::new(env!("CARGO_BIN_EXE_kubectl-localpool"))
        .args(arguments)
        .env_clear()
        .env("KUBECONFIG", kubeconfig.path())
        .output()
        .unwrap()
}

fn answer(mut stream: TcpStream, items: impl FnOnce(&str) -> Vec<Value>) {
    let lines = BufReader::new(&stream).lines().map(Result::unwrap);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let (code, body) = match &items(&head[0])[..] {
        [error] if error["kind"] == "Status" => (error["code"].clone(), error.to_string()),
        items => (json!(200), json!({"metadata": {}, "items": items}).to_string()),
    };
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {code} \r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    )
    .unwrap();
}
