//! The page's files, which the executable carries as they were written.

/// Sent with every answer. The page may load only its own files, and the browser refuses to turn any string into markup.
pub const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

macro_rules! embedded {
    ($($name:literal)*) => { &[$((concat!("/", $name), include_str!(concat!("../web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded! {
    "index.html" "icon.svg" "base.css" "map.css" "panel.css" "views.css"
    "api.js" "dom.js" "dots.js" "events.js" "forecast.js" "format.js" "header.js" "input.js" "main.js" "map.js"
    "panel.js" "parts.js" "rollouts.js" "route.js" "timeline.js" "why.js" "workloads.js"
};

/// The media type and the content of the file at a URL's path.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    let (name, content) = FILES.iter().find(|(name, _)| *name == if path == "/" { "/index.html" } else { path })?;
    let media_type = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((media_type, content))
}
