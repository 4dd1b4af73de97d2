//! The protobuf wire format, with no knowledge of messages.

#[derive(Clone, Copy)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

/// The numbered fields of one message. It ends after the first error.
pub(crate) fn fields(mut input: &[u8]) -> impl Iterator<Item = Result<(u64, Wire<'_>), &'static str>> {
    std::iter::from_fn(move || {
        let field = (!input.is_empty()).then(|| read_field(&mut input))?;
        if field.is_none() {
            input = &[];
        }
        Some(field.ok_or("is cut short or is not protobuf"))
    })
}

fn read_field<'a>(input: &mut &'a [u8]) -> Option<(u64, Wire<'a>)> {
    let tag = read_varint(input)?;
    let value = match tag & 7 {
        0 => Wire::Varint(read_varint(input)?),
        1 => Wire::Fixed(input.split_off(..8)?),
        2 => {
            let length = usize::try_from(read_varint(input)?).ok()?;
            Wire::Bytes(input.split_off(..length)?)
        }
        5 => Wire::Fixed(input.split_off(..4)?),
        _ => return None,
    };
    Some((tag >> 3, value))
}

pub(crate) fn read_varint(input: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Builds one message.
#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    /// Adds a string, bytes or an encoded message.
    pub fn with(self, number: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut writer = self.with_opening(number, bytes.as_ref().len());
        writer.0.extend(bytes.as_ref());
        writer
    }

    pub fn with_each(self, number: u64, items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        items.into_iter().fold(self, |writer, item| writer.with(number, item))
    }

    /// Adds an integer or a boolean.
    pub fn with_integer(mut self, number: u64, integer: impl Into<i64>) -> Self {
        self.varint(number << 3);
        self.varint(integer.into() as u64);
        self
    }

    pub fn with_double(mut self, number: u64, double: f64) -> Self {
        self.varint(number << 3 | 1);
        self.0.extend(double.to_le_bytes());
        self
    }

    /// Starts a field whose `length` bytes the caller sends next.
    pub(crate) fn with_opening(mut self, number: u64, length: usize) -> Self {
        self.varint(number << 3 | 2);
        self.varint(length as u64);
        self
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
}

impl AsRef<[u8]> for Writer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
