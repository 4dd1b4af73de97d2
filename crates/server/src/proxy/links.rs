//! Rewrites redirects and the links of HTML pages, so that they lead back through the proxy.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION};

use crate::response::Response;

const LINK_ATTRIBUTES: [&str; 10] =
    ["action", "background", "cite", "data", "formaction", "href", "longdesc", "manifest", "poster", "src"];
/// What starts text that has no tags, and what ends it.
const VERBATIM: [(&str, &str); 4] =
    [("<!--", "-->"), ("<script", "</script"), ("<style", "</style"), ("<textarea", "</textarea")];
/// A longer tag is passed on as it is.
const MAX_TAG_BYTES: usize = 16 << 10;

pub struct Links {
    /// The path of the proxy.
    pub prefix: String,
    /// What the other server may call itself: its own address, and the one that the client used.
    pub hosts: [String; 2],
}

/// Rewrites a page as it passes.
struct Page {
    links: Links,
    /// What cannot be judged until more has come.
    held: Vec<u8>,
    verbatim_until: Option<&'static str>,
}

impl Links {
    pub fn apply(self, mut response: Response) -> Response {
        let header = |name| response.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let is_page = header(CONTENT_TYPE).starts_with("text/html") && header(CONTENT_ENCODING).is_empty();
        if let Some(url) = self.rewrite(header(LOCATION)).and_then(|url| HeaderValue::try_from(url).ok()) {
            response.headers_mut().insert(LOCATION, url);
        }
        if !is_page {
            return response;
        }
        response.headers_mut().remove(CONTENT_LENGTH);
        let mut page = Page { links: self, held: Vec::new(), verbatim_until: None };
        response.map(|body| {
            let chunks = body.into_data_stream().map_ok(Some).chain(stream::iter([Ok(None)]));
            StreamBody::new(chunks.map_ok(move |chunk| Frame::data(page.feed(chunk)))).boxed_unsync()
        })
    }

    /// `None` for a link that is relative, or leads elsewhere.
    fn rewrite(&self, url: &str) -> Option<String> {
        let path = match ["http://", "https://", "//"].iter().find_map(|start| url.strip_prefix(start)) {
            Some(rest) => {
                self.hosts.iter().find_map(|host| rest.strip_prefix(host).filter(|it| it.starts_with('/')))?
            }
            None => url,
        };
        (path.starts_with('/') && !path.starts_with(&self.prefix)).then(|| format!("{}{path}", self.prefix))
    }

    fn rewrite_tag(&self, mut rest: &str) -> String {
        let mut tag = String::new();
        while let Some((before, after)) = rest.split_once('=') {
            let name = before.split_ascii_whitespace().next_back().unwrap_or_default().to_ascii_lowercase();
            let after = after.trim_start();
            let (after, end) = match after.chars().next() {
                Some(quote @ ('"' | '\'')) => (&after[1..], after[1..].find(quote)),
                _ => (after, after.find(|it: char| it == '>' || it.is_ascii_whitespace())),
            };
            let (value, after_value) = after.split_at(end.unwrap_or(after.len()));
            let link = self.rewrite(value).filter(|_| LINK_ATTRIBUTES.contains(&name.as_str()));
            tag.extend([&rest[..rest.len() - after.len()], link.as_deref().unwrap_or(value)]);
            rest = after_value;
        }
        tag + rest
    }
}

fn starts_with(bytes: &[u8], text: &str) -> bool {
    bytes.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text.as_bytes()))
}

/// Counts up to the first `>` that is not in a quoted value.
fn tag_length(bytes: &[u8]) -> Option<usize> {
    let (mut quote, mut last) = (None, 0);
    let end = bytes.iter().position(|&byte| {
        quote = match quote {
            None => (last == b'=' && matches!(byte, b'"' | b'\'')).then_some(byte),
            Some(open) => (byte != open).then_some(open),
        };
        last = if byte.is_ascii_whitespace() { last } else { byte };
        byte == b'>' && quote.is_none()
    });
    end.map(|index| index + 1)
}

impl Page {
    /// `None` is the end of the page.
    fn feed(&mut self, chunk: Option<Bytes>) -> Bytes {
        let mut input = std::mem::take(&mut self.held);
        let Some(chunk) = chunk else { return input.into() };
        input.extend_from_slice(&chunk);
        let (mut rest, mut output) = (input.as_slice(), Vec::new());
        while let Some(taken) = self.step(rest, &mut output).filter(|taken| *taken > 0) {
            rest = &rest[taken..];
        }
        self.held = rest.into();
        output.into()
    }

    /// Moves the start of `rest` to `output`, and returns its length.
    fn step(&mut self, rest: &[u8], output: &mut Vec<u8>) -> Option<usize> {
        let plain = match (self.verbatim_until, rest) {
            (Some(end), _) => match rest.windows(end.len()).position(|window| starts_with(window, end)) {
                Some(index) => index + self.verbatim_until.take()?.len(),
                None => rest.len().saturating_sub(end.len()),
            },
            (None, [b'<', next, ..]) if next.is_ascii_alphabetic() || *next == b'!' => return self.tag(rest, output),
            (None, [b'<']) => return None,
            (None, _) => rest.iter().skip(1).position(|byte| *byte == b'<').map_or(rest.len(), |index| index + 1),
        };
        output.extend_from_slice(&rest[..plain]);
        Some(plain)
    }

    fn tag(&mut self, rest: &[u8], output: &mut Vec<u8>) -> Option<usize> {
        let length = match tag_length(rest) {
            _ if starts_with(rest, "<!--") => "<!--".len(),
            None if rest.len() > MAX_TAG_BYTES => rest.len(),
            length => length?,
        };
        let tag = &rest[..length];
        self.verbatim_until = VERBATIM.iter().find(|(start, _)| starts_with(tag, start)).map(|(_, end)| *end);
        match str::from_utf8(tag) {
            Ok(tag) => output.extend(self.links.rewrite_tag(tag).bytes()),
            Err(_) => output.extend_from_slice(tag),
        }
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_rewritten_alike_however_it_is_cut() {
        let text = r#"a < b's <A title="x>y=/z" HREF = '@/one?a=b'>é</a><!-- <a href="/no"> --><img src=@/two>
            <script src="@/three">"<a href='/no'>"</script><a href="four"><a href="//other/no"><p"#;
        for size in 1..text.len() {
            let links = Links { prefix: "/proxy".into(), hosts: ["pod:80".into(), "server".into()] };
            let mut page = Page { links, held: Vec::new(), verbatim_until: None };
            let input = text.replacen('@', "http://pod:80", 1).replace('@', "");
            let chunks = input.as_bytes().chunks(size).map(|chunk| Some(Bytes::copy_from_slice(chunk))).chain([None]);
            let output: Vec<_> = chunks.flat_map(|chunk| page.feed(chunk)).collect();
            assert_eq!(String::from_utf8(output).unwrap(), text.replace('@', "/proxy"));
        }
    }
}
