use devbuf::prelude::*;

fn root<T: Integer>(x: Expr<T, impl Node>) -> Expr<T, impl Node> {
    x.sqrt()
}

fn main() {}
