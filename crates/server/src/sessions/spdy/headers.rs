//! SPDY's header blocks. All that go one way on a connection are one zlib stream, which starts from a fixed dictionary.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

const MAX_BLOCK_BYTES: usize = 16 << 10;

/// The dictionary is set by the protocol: these words, each after its length, and then the text.
const DICTIONARY_WORDS: &str = "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,\
    accept-language,accept-ranges,age,allow,authorization,cache-control,connection,content-base,content-encoding,\
    content-language,content-length,content-location,content-md5,content-range,content-type,date,etag,expect,expires,\
    from,host,if-match,if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,\
    max-forwards,pragma,proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,\
    transfer-encoding,upgrade,user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,\
    url,public,set-cookie,keep-alive,origin";
const DICTIONARY_TEXT: &str = "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505\
    203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden\
    404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable\
    Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT\
    chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,text/javascript,\
    publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";

/// By names in lower case.
pub type Headers = BTreeMap<String, String>;

pub struct Codec {
    compress: Compress,
    decompress: Decompress,
}

fn put_text(block: &mut Vec<u8>, text: &str) {
    block.put_u32(text.len() as u32);
    block.put_slice(text.as_bytes());
}

fn take_text(block: &mut &[u8]) -> Option<String> {
    let length = block.try_get_u32().ok()?;
    block.split_off(..length as usize).map(|text| String::from_utf8_lossy(text).into_owned())
}

fn dictionary() -> Vec<u8> {
    let mut dictionary = Vec::new();
    DICTIONARY_WORDS.split(',').for_each(|word| put_text(&mut dictionary, word));
    dictionary.extend(DICTIONARY_TEXT.bytes());
    dictionary
}

impl Codec {
    pub fn new() -> Self {
        Self { compress: Compress::new(Compression::default(), true), decompress: Decompress::new(true) }
    }

    pub fn encode(&mut self, headers: &[(&str, &str)]) -> Option<Vec<u8>> {
        if self.compress.total_out() == 0 {
            self.compress.set_dictionary(&dictionary()).ok()?;
        }
        let mut block = (headers.len() as u32).to_be_bytes().to_vec();
        headers.iter().flat_map(|(name, value)| [name, value]).for_each(|text| put_text(&mut block, text));
        let mut compressed = Vec::with_capacity(2 * block.len() + 64);
        self.compress.compress_vec(&block, &mut compressed, FlushCompress::Sync).ok().map(|_| compressed)
    }

    /// `None` if the block is damaged or too large.
    pub fn decode(&mut self, compressed: &[u8]) -> Option<Headers> {
        let (mut block, before) = (Vec::with_capacity(MAX_BLOCK_BYTES), self.decompress.total_in());
        if let Err(error) = self.decompress.decompress_vec(compressed, &mut block, FlushDecompress::Sync) {
            error.needs_dictionary()?;
            self.decompress.set_dictionary(&dictionary()).ok()?;
            let rest = compressed.get((self.decompress.total_in() - before) as usize..)?;
            self.decompress.decompress_vec(rest, &mut block, FlushDecompress::Sync).ok()?;
        }
        let mut block = Some(block.as_slice()).filter(|block| block.len() < MAX_BLOCK_BYTES)?;
        let count = block.try_get_u32().ok()?;
        (0..count).map(|_| Some((take_text(&mut block)?.to_lowercase(), take_text(&mut block)?))).collect()
    }
}
