//! The few functions of the C library's libm that plots and statistics use. Loading that library
//! would cost every start 200,000 instructions.

macro_rules! provide {
    ($float:ty: $($name:ident($($argument:ident),+)),+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $float),+) -> $float {
            libm::$name($($argument),+)
        }
    )+};
}

provide!(f32: hypotf(x, y));
provide!(f64: exp(x), expm1(x), log(x), log10(x), pow(x, y), sin(x));
