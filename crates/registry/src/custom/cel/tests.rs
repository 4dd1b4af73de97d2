use serde_json::json;

use super::*;

fn run(source: &str) -> Outcome {
    let mut scope = Scope::new(&|check| check.get("check") == Some(&"get".into()));
    scope.set("self", Val::of(&json!({"a-b": 1, "namespace": "n", "list": [3, 1, 2], "map": {"k": "v"}}), None));
    scope.set("authorizer", Val::of(&json!({}), None));
    let program = Program::parse(source)?;
    program.check(&[("self", None), ("authorizer", None)], "")?;
    scope.evaluate(&program)
}

const TRUTHS: &str = r#"
    self.a__dash__b == 1 && self.__namespace__ == self.namespace && has(self.map.k) && !has(self.map.x)
    (self.gone == 1 || true) && !(self.gone == 1 && false) && [0, 1].exists(x, 1 / x == 1)
    1 < 1.5 && 2u > 1 && 7 / 2 == 3 && -7 % 2 == -1 && type(1) == int && type('') != int
    self.list.all(x, x > 0) && self.list.exists_one(x, x == 1) && self.list.filter(x, x > 1).map(x, x * 2) == [6, 4]
    self.map.all(k, v, k == 'k' && v == 'v') && self.list.transformList(i, x, i > 0, i + x) == [2, 4]
    self.map.transformMap(k, v, k + v) == {'k': 'kv'} && self.map.transformMapEntry(k, v, {v: k}) == {'v': 'k'}
    self.list.sort() == [1, 2, 3] && self.list.sortBy(x, -x)[0] == 3 && self.list.sum() == 6 && self.list.min() == 1
    [[1], [1, 2]].flatten().distinct() == [1, 2] && lists.range(3).slice(1, 3).reverse() == [2, 1] && [1, 2].isSorted()
    sets.contains(self.list, [1]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])
    self.?gone.x.orValue(4) == 4 && self.map[?'k'].hasValue() && [?self.?gone, 1] == [1] && {?'a': optional.none()} == {}
    self.?list.optMap(l, l.size()).value() == 3 && optional.none().or(optional.of(1)) == optional.of(1)
    'héllo'.substring(1, 3) == 'él' && 'héllo'.indexOf('l') == 2 && 'héllo'.lastIndexOf('l', 2) == 2 && 'é'.size() == 1
    'a,b,c'.split(',', 2) == ['a', 'b,c'] && ['a', 'b'].join('-').upperAscii() == 'A-B' && 'aa'.replace('a', 'b', 1) == 'ba'
    '%s has %d, %.1f%%'.format(['x', 2, 0.25 * 2.0]) == 'x has 2, 0.5%' && 'ab'.split('') == ['a', 'b']
    'a1b22'.findAll('\\d+') == ['1', '22'] && 'a1'.find('[0-9]') == '1' && 'x'.matches(r"""^[-a-z]{1,3}$""")
    duration('1h30m') > duration('5000s') && (timestamp('2030-01-02T00:00:00Z') + duration('24h')).getDate() == 3
    quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').add(1).compareTo(quantity('1.5')) == 0 && !isQuantity('x')
    url('https://[::1]:80/a b?k=1&k=2').getHostname() == '::1' && url('/a b?k=1&k=2').getQuery() == {'k': ['1', '2']} && !isURL('a')
    cidr('10.0.0.0/8').containsIP('10.1.2.3') && ip('::1').family() == 6 && !isIP('1.2.3') && string(cidr('10.1.0.0/8').masked()) == '10.0.0.0/8'
    !format.dns1123Label().validate('a').hasValue() && format.named('uuid').value().validate('a').hasValue()
    semver('1.2.3-rc.1').isLessThan(semver('1.2.3')) && semver('v1.2', true).minor() == 2 && !isSemver('1.2')
    authorizer.group('').resource('pods').check('get').allowed() && !authorizer.path('/').check('put').allowed()
"#;

#[test]
fn the_libraries_give_what_rules_expect() {
    for source in TRUTHS.trim().lines() {
        assert_eq!(run(source), Ok(true.into()), "{source}");
    }
}

#[test]
fn every_excess_ends_in_an_error() {
    let doubled = |start: &str, step: &str| format!("[{start}]{}", format!(".map(x, {step})").repeat(60));
    for (source, expected) in [
        ("lists.range(9000).all(a, lists.range(9000).all(b, true)) || true".into(), "cost limit"),
        ("lists.range(9223372036854775807)".into(), "cost limit"),
        (doubled("'ab'", "x + x"), "cost limit"),
        (doubled("'aa'", "x.replace('a', x)"), "cost limit"),
        (doubled("1", "[x, x]"), "too large"),
        ("9223372036854775807 + 1".into(), "overflow"),
        ("-9223372036854775808 / -1".into(), "overflow"),
        ("[1][-1]".into(), "out of bounds"),
        ("[1, 'a'].sort()".into(), "no order"),
        ("nothing(1)".into(), "undeclared"),
        ("(".repeat(40_000), ""),
        ("1+".repeat(2_000) + "1", ""),
        ("self".to_owned() + &".a".repeat(2_000), ""),
    ] {
        assert!(run(&source).is_err_and(|error| error.contains(expected)), "{source:.80}");
    }
    assert_eq!(run(&("1+".repeat(140) + "1")), Ok(Val::Int(141)));
}

#[test]
fn no_function_panics_on_any_arguments() {
    let samples = "[0, -1, 9223372036854775807, -9223372036854775808, 18446744073709551615u, 0.0 / 0.0, '', 'é%.9', '%', \
        b'\\xff', [], [2.0, 0.0 / 0.0], {}, null, duration('-2000000h'), timestamp('9999-01-01T00:00:00Z'), \
        cidr('::/0'), ip('1.2.3.4'), url('/'), quantity('8Ei'), optional.none(), semver('1.0.0')]";
    let Ok(Val::List(samples)) = run(samples) else { panic!("{:?}", run(samples)) };
    let names: Vec<_> = library::names().chain("_+_ _-_ _*_ _/_ _%_ -_ _[_] _<_ @in".split(' ')).collect();
    let (scope, mut rng, mut answered) = (Scope::new(&|_| false), fastrand::Rng::with_seed(1), 0);
    for _ in 0..100_000 {
        let arguments: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.choice(&samples.inner).unwrap().clone()).collect();
        let outcome = library::call(&mut Machine::new(&scope, 1000), rng.choice(&names).unwrap(), &arguments);
        answered += usize::from(outcome.is_ok());
    }
    assert!(answered > 1000);
}
