//! Who may read: whoever was first to open a link.
//!
//! A session travels in a header and never in a cookie, because a browser sends its cookies to every port of a host.

#[derive(Default)]
pub struct Gate {
    link: Option<String>,
    sessions: Vec<String>,
}

impl Gate {
    /// Withdraws the link before it, if that is still unused.
    pub fn offer(&mut self, link: String) {
        self.link = Some(link);
    }

    /// Spends the link on `session`.
    pub fn exchange(&mut self, link: &str, session: &str) -> bool {
        let is_valid = self.link.take_if(|offered| same_secret(offered, link)).is_some();
        self.sessions.extend(is_valid.then(|| session.into()));
        is_valid
    }

    pub fn admits(&self, session: &str) -> bool {
        self.sessions.iter().any(|known| same_secret(known, session))
    }
}

/// Takes as long wherever they differ.
fn same_secret(one: &str, other: &str) -> bool {
    one.len() == other.len() && one.bytes().zip(other.bytes()).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}

/// Whether a request's `Host` and `Origin` are the console's own. Any other name may be a site that has pointed itself at
/// loopback. The port is free, so that a tunnel can change it.
pub fn is_own_origin(host: &str, origin: Option<&str>) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].contains(&name)
        && origin.is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}
