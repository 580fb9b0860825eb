//! What decides sharing, and what does not.

use std::collections::HashSet;
use std::sync::Arc;

use mcpool_core::{Fingerprint, Key, Profile, Roots, ServerConfig};
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::{Value, json};

/// Each field, with two different values, and whether they keep sessions apart.
fn fields() -> Vec<(&'static str, [Value; 2], bool)> {
    let text = || [json!("x"), json!("y")];
    let list = || [json!(["x"]), json!(["x", "y"])];
    let map = || [json!({"k": "x"}), json!({"k": "x", "l": ""})];
    let number = || [json!(1), json!(2)];
    vec![
        ("/type", [json!("sdk"), json!("http")], true),
        ("/command", text(), true),
        ("/args", [json!(["x", "y"]), json!(["y", "x"])], true),
        ("/cwd", text(), true),
        ("/env", map(), true),
        ("/url", text(), true),
        ("/httpUrl", text(), true),
        ("/tcp", text(), true),
        ("/headers", map(), true),
        ("/timeout", number(), true),
        ("/oauth/clientId", text(), true),
        ("/oauth/clientSecret", text(), true),
        ("/oauth/scopes", list(), true),
        ("/oauth/audiences", list(), true),
        ("/oauth/authorizationUrl", text(), true),
        ("/oauth/tokenUrl", text(), true),
        ("/oauth/redirectUri", text(), true),
        ("/oauth/tokenParamName", text(), true),
        ("/oauth/registrationUrl", text(), true),
        ("/includeTools", list(), false),
        ("/excludeTools", list(), false),
        ("/trust", [json!(true), json!(false)], false),
        ("/description", text(), false),
        ("/extensionName", text(), false),
        ("/discoveryTimeoutMs", number(), false),
        ("/scope", text(), false),
    ]
}

fn with(mut config: Value, path: &str, value: Value) -> Value {
    *path
        .split('/')
        .skip(1)
        .fold(&mut config, |object, key| &mut object[key]) = value;
    config
}

/// Has some of the fields.
fn config() -> impl Strategy<Value = Value> {
    subsequence(fields(), 0..=fields().len()).prop_map(|set| {
        set.into_iter()
            .fold(json!({"oauth": {}}), |config, (path, [value, _], _)| {
                with(config, path, value)
            })
    })
}

fn key(config: impl ToString) -> Key {
    let config: ServerConfig = serde_json::from_str(&config.to_string()).unwrap();
    Key {
        name: "a".into(),
        launch: Arc::new(config.split().0),
        profile: Profile::default(),
        serial: false,
    }
}

fn shares(one: &Key, other: &Key) -> bool {
    let [first, second] = [one, other].map(|key| Fingerprint::of(&[7; 16], key));
    assert_eq!(
        first == second,
        one == other,
        "keys and fingerprints disagree"
    );
    first == second
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn each_field_is_on_its_side(config in config(), field in 0..fields().len()) {
        let (path, values, parts) = fields().swap_remove(field);
        let [one, other] = values.map(|value| key(with(config.clone(), path, value)));
        prop_assert_eq!(shares(&one, &other), !parts, "{}", path);
    }

    #[test]
    fn absent_is_null(config in config()) {
        let unset = fields().into_iter().map(|(path, ..)| path).filter(|path| config.pointer(path).is_none());
        let nulls = unset.fold(config.clone(), |config, path| with(config, path, Value::Null));
        prop_assert!(shares(&key(config), &key(nulls)));
    }

    #[test]
    fn order_matters_only_in_arguments(order in Just(vec!["a", "b", "B", "ab"]).prop_shuffle()) {
        let written = |shape: &str, names: &[&str]| {
            let pairs: Vec<_> = names.iter().map(|name| format!("{name:?}:{name:?}")).collect();
            key(shape.replace("MAP", &format!("{{{}}}", pairs.join(","))).replace("LIST", &format!("{names:?}")))
        };
        let usual = ["a", "b", "B", "ab"];
        let unordered = r#"{"env":MAP,"headers":MAP,"oauth":{"scopes":LIST,"audiences":LIST}}"#;
        prop_assert!(shares(&written(unordered, &usual), &written(unordered, &order)));
        let ordered = r#"{"args":LIST}"#;
        prop_assert_eq!(shares(&written(ordered, &usual), &written(ordered, &order)), order == usual);
    }

    #[test]
    fn text_cannot_move_across_a_boundary(text in "[a=,\\x00\\x01ÿ]{1,5}") {
        let (mut count, mut fingerprints) = (0, HashSet::new());
        for cut in (0..=text.len()).filter(|cut| text.is_char_boundary(*cut)) {
            let (left, right) = text.split_at(cut);
            for config in [
                json!({"args": [left, right]}),
                json!({"command": left, "args": [right]}),
                json!({"args": [left], "cwd": right}),
                json!({"env": {left: right}}),
                json!({"headers": {left: right}}),
                json!({"url": left, "httpUrl": right}),
                json!({"oauth": {"clientId": left, "clientSecret": right}}),
                json!({"oauth": {"scopes": [left], "audiences": [right]}}),
            ] {
                count += 1;
                fingerprints.insert(Fingerprint::of(&[7; 16], &key(config)));
            }
        }
        prop_assert_eq!(fingerprints.len(), count);
    }
}

#[test]
fn the_table_has_every_field_of_a_config() {
    let all = ServerConfig {
        oauth: Some(Default::default()),
        ..ServerConfig::default()
    };
    let nulled = |config| {
        fields()
            .into_iter()
            .fold(config, |config, (path, ..)| with(config, path, Value::Null))
    };
    assert_eq!(
        nulled(serde_json::to_value(all).unwrap()),
        nulled(json!({}))
    );
}

#[test]
fn the_name_the_client_and_the_secret_count_too() {
    let usual = key("{}");
    let client = |capabilities, roots| Key {
        profile: Profile::new(capabilities, roots),
        ..key("{}")
    };
    for other in [
        Key {
            name: "b".into(),
            ..key("{}")
        },
        Key {
            serial: true,
            ..key("{}")
        },
        client(r#"{"sampling":{}}"#, Roots::Undeclared),
        client("{}", Roots::known("[]")),
    ] {
        assert!(!shares(&usual, &other), "{other:?}");
    }
    assert!(shares(
        &client(r#"{"a":1, "b":2}"#, Roots::Pending),
        &client(r#"{"b":2,"a":1}"#, Roots::Pending)
    ));
    assert_ne!(
        Fingerprint::of(&[1; 16], &usual),
        Fingerprint::of(&[2; 16], &usual)
    );
}
