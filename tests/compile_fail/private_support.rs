use devbuf::kernel::support::{Target, Value};

fn unchecked<X: Target>(target: &X) {
    target.memory(0);
}

fn sends<X: Target>(value: Value<u32, X>) {
    std::thread::scope(|scope| _ = scope.spawn(move || drop(value)));
}

fn main() {}
