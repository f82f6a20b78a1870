//! A request as a value, so that it can be sent again.

use reqwest::Method;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use url::{Url, form_urlencoded};

use crate::source::SourceError;
use crate::source::location::without_query;

/// Enough for any token, and for a manifest or a page of tags.
const DEFAULT_LIMIT: usize = 4 << 20;

/// How much of a successful answer's body is read.
#[derive(Clone, Copy)]
pub enum Download {
    Nothing,
    UpTo(usize),
    /// It is left for [`super::read_streamed`], unless it is announced as larger.
    Stream(usize),
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<String>,
    pub download: Download,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: None, download: Download::UpTo(DEFAULT_LIMIT) }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn post(url: Url, content_type: &'static str, body: String) -> Self {
        Self { body: Some(body), ..Self::new(Method::POST, url) }.header(CONTENT_TYPE, content_type)
    }

    pub fn post_form(url: Url, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Self::post(url, "application/x-www-form-urlencoded", body)
    }

    pub fn header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    pub fn accept(self, media_type: &'static str) -> Self {
        self.header(ACCEPT, media_type)
    }

    pub fn download(self, download: Download) -> Self {
        Self { download, ..self }
    }

    pub fn authorized(&self, authorization: &HeaderValue) -> Self {
        let mut request = self.clone();
        request.headers.insert(AUTHORIZATION, authorization.clone());
        request
    }

    /// The error for an answer that makes no sense. `cause` follows the address.
    pub fn protocol_error(&self, cause: impl Into<String>) -> SourceError {
        SourceError::Protocol { address: without_query(self.url.as_str()).into(), cause: cause.into() }
    }
}

/// A header value that HTTP libraries will not log. `None` if it holds what no header may.
pub fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
