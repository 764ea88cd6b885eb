/// `a == b`.
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a == b
}
