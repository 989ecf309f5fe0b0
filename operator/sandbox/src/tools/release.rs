//! Official release binaries, each checked against its published SHA-256.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::host::error::{At, Error, Result};
use crate::host::process::Run;
use crate::host::{architecture, files};

pub const KUBERNETES_SITE: &str = "https://dl.k8s.io";
pub const HELM_SITE: &str = "https://get.helm.sh";
pub const KUBERNETES_PROGRAMS: [&str; 5] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"];

pub fn kubernetes(site: &str, version: &str, dir: &Path) -> Result {
    for name in KUBERNETES_PROGRAMS {
        let url = format!("{site}/release/v{version}/bin/linux/{}/{name}", architecture());
        let path = dir.join(name);
        download(&url, "sha256", &path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o755)).at(path)?;
    }
    Ok(())
}

pub fn helm(site: &str, version: &str, dir: &Path) -> Result {
    let platform = format!("linux-{}", architecture());
    let archive = dir.join("helm.tar.gz");
    download(&format!("{site}/helm-v{version}-{platform}.tar.gz"), "sha256sum", &archive)?;
    Command::new("tar")
        .current_dir(dir)
        .args(["--no-same-owner", "--strip-components=1", "-xzf", "helm.tar.gz"])
        .arg(format!("{platform}/helm"))
        .run()?;
    files::remove(&archive)
}

fn download(url: &str, checksum_extension: &str, path: &Path) -> Result {
    let published = curl(&format!("{url}.{checksum_extension}")).run()?;
    let expected = published.split_whitespace().next().unwrap_or_default().to_owned();
    curl(url).arg("--output").arg(path).run()?;
    let actual = files::sha256(path)?;
    if actual == expected {
        Ok(())
    } else {
        Err(Error::Checksum { url: url.into(), expected, actual })
    }
}

fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--proto-redir", "=https"]);
    curl.args(["--retry", "3", url]);
    curl
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use tempfile::{TempDir, tempdir};

    use super::*;
    use crate::tools::cache::ensure_cached;

    /// Serves a directory on loopback, and returns the site's URL.
    fn serve(site: &TempDir) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let root = site.path().to_owned();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map(Result::unwrap);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = request[0].split(' ').nth(1).unwrap().trim_start_matches('/');
                let (status, body) =
                    fs::read(root.join(path)).map_or((404, vec![]), |it| (200, it));
                write!(client, "HTTP/1.0 {status} -\r\n\r\n").unwrap();
                client.write_all(&body).unwrap();
            }
        });
        url
    }

    fn released(site: &TempDir, file: &str) -> std::path::PathBuf {
        site.path().join(format!("release/v1.2.3/bin/linux/{}/{file}", architecture()))
    }

    fn kubernetes_site() -> TempDir {
        let site = tempdir().unwrap();
        for name in KUBERNETES_PROGRAMS {
            files::write(released(&site, name), format!("#!/bin/sh\necho {name}")).unwrap();
            let checksum = files::sha256(&released(&site, name)).unwrap();
            files::write(released(&site, &format!("{name}.sha256")), checksum).unwrap();
        }
        site
    }

    fn fetch(site: &TempDir, cache: &TempDir) -> Result {
        ensure_cached(&cache.path().join("k8s"), |dir| kubernetes(&serve(site), "1.2.3", dir))
    }

    #[test]
    fn kubernetes_is_downloaded_once_and_can_be_run() {
        let cache = tempdir().unwrap();
        fetch(&kubernetes_site(), &cache).unwrap();
        fetch(&tempdir().unwrap(), &cache).unwrap();

        for name in KUBERNETES_PROGRAMS {
            let output = Command::new(cache.path().join("k8s").join(name)).run().unwrap();
            assert_eq!(output.trim(), name);
        }
    }

    #[test]
    fn a_wrong_checksum_leaves_nothing_in_the_cache() {
        let (site, cache) = (kubernetes_site(), tempdir().unwrap());
        files::write(released(&site, "kubelet"), "damaged").unwrap();

        let error = fetch(&site, &cache).unwrap_err();

        assert!(
            matches!(&error, Error::Checksum { url, .. } if url.ends_with("kubelet")),
            "{error}"
        );
        assert!(files::subdirectories(cache.path()).is_empty());
    }

    #[test]
    fn a_program_without_a_checksum_is_refused() {
        let (site, cache) = (kubernetes_site(), tempdir().unwrap());
        files::remove(&released(&site, "kubectl.sha256")).unwrap();

        let error = fetch(&site, &cache).unwrap_err().to_string();

        assert!(error.contains("kubectl.sha256") && error.contains("404"), "{error}");
        assert!(files::subdirectories(cache.path()).is_empty());
    }

    #[test]
    fn helm_is_taken_out_of_its_archive() {
        let (site, cache) = (tempdir().unwrap(), tempdir().unwrap());
        let platform = format!("linux-{}", architecture());
        let archive = format!("helm-v1.2.3-{platform}.tar.gz");
        files::write(site.path().join(&platform).join("helm"), "the program").unwrap();
        Command::new("tar").current_dir(&site).args(["-czf", &archive, &platform]).run().unwrap();
        let checksum = Command::new("sha256sum").current_dir(&site).arg(&archive).run().unwrap();
        files::write(site.path().join(format!("{archive}.sha256sum")), checksum).unwrap();

        helm(&serve(&site), "1.2.3", cache.path()).unwrap();

        assert_eq!(files::read(cache.path().join("helm")).unwrap(), "the program");
    }
}
