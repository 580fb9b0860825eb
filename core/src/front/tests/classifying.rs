use super::*;

const STATELESS: Headers<'_> = Headers {
    has_session: false,
    version: Some("2026-07-28"),
    method: Some("tools/call"),
    name: Some("t"),
};

fn verdict(headers: Headers<'_>, body: &str) -> Result<Class, (u16, i32)> {
    let class = classify(headers, &Incoming::parse(json(body)));
    class.map_err(|refusal| (refusal.status, refusal.code))
}

#[test]
fn the_handshake_era_needs_a_session_and_a_known_version() {
    let (none, call) = (Headers::default(), "{'id':1,'method':'m'}");
    let session = Headers {
        has_session: true,
        ..none
    };
    for headers in [none, session, STATELESS] {
        assert_eq!(
            verdict(headers, "{'id':1,'method':'initialize'}"),
            Ok(Class::Initialize)
        );
    }
    for body in [
        call,
        "{'method':'n'}",
        "{'id':1,'result':{}}",
        "[{'method':'n'}]",
    ] {
        assert_eq!(verdict(session, body), Ok(Class::Session));
        assert_eq!(verdict(none, body).unwrap_err().0, 400);
        let unknown = Headers {
            version: Some("1999-01-01"),
            ..session
        };
        assert_eq!(verdict(unknown, body).unwrap_err().0, 400);
    }
    assert_eq!(verdict(session, "{"), Err((400, -32700)));
    assert_eq!(verdict(session, &format!("[{call},7]")), Err((400, -32600)));
}

#[test]
fn stateless_headers_must_mirror_the_body() {
    let call = "{'id':1,'method':'tools/call','params':{'name':'t','_meta':{META}}}";
    for headers in [
        STATELESS,
        Headers {
            has_session: true,
            ..STATELESS
        },
        Headers {
            name: Some("=?base64?dA==?="),
            ..STATELESS
        },
    ] {
        assert_eq!(verdict(headers, call), Ok(Class::Stateless));
    }
    for wrong in [None, Some("2025-11-25"), Some("=?base64?t?=")] {
        for headers in [
            Headers {
                version: wrong,
                ..STATELESS
            },
            Headers {
                method: wrong,
                ..STATELESS
            },
            Headers {
                name: wrong,
                ..STATELESS
            },
        ] {
            assert_eq!(verdict(headers, call), Err((400, -32020)));
        }
    }
}

#[test]
fn the_stateless_era_refuses_what_it_does_not_have() {
    assert_eq!(
        verdict(STATELESS, "{'id':1,'method':'tools/call'}"),
        Err((400, -32602))
    );
    assert_eq!(
        verdict(STATELESS, "{'id':1,'result':{}}"),
        Err((400, -32600))
    );
    assert_eq!(
        verdict(STATELESS, "{'method':'notifications/cancelled'}"),
        Ok(Class::Stray)
    );
    for method in ["initialize", "ping"] {
        let body = format!("{{'id':1,'method':'{method}','params':{{'_meta':{{META}}}}}}");
        let headers = Headers {
            method: Some(method),
            ..STATELESS
        };
        assert_eq!(verdict(headers, &body), Err((404, -32601)));
    }
    let later = json("{'id':'a','method':'m','params':{'_meta':{META}}}").replace("2026", "2099");
    let headers = Headers {
        version: Some("2099-07-28"),
        ..STATELESS
    };
    let refusal = classify(headers, &Incoming::parse(later))
        .unwrap_err()
        .render();
    assert!(
        refusal.contains(r#""id":"a","error":{"code":-32022"#),
        "{refusal}"
    );
    assert!(refusal.ends_with(r#"{"supported":["2026-07-28"],"requested":"2099-07-28"}}}"#));
}

#[test]
fn a_listed_tools_parameter_headers_must_mirror_its_arguments() {
    let mut rig = Rig::holder();
    let mut stream = 0;
    let mut is_sent = |rig: &mut Rig, body: &str, values: &[&str]| {
        stream += 1;
        rig.parameters = (values.iter().map(|it| ("mcp-param-n".into(), (*it).into()))).collect();
        rig.post(stream, body).last().unwrap().starts_with("hub")
    };
    let call = |arguments| {
        format!("{{'id':1,'method':'tools/call','params':{{'name':'t','arguments':{arguments}}}}}")
    };
    let list = "{'id':0,'method':'tools/list'}";
    let tools = "{'tools':[{'name':'t','inputSchema':{'properties':{'n':{'type':'integer','x-mcp-header':'N'}}}}]}";
    assert!(is_sent(&mut rig, &call("{'n':42}"), &[]) && is_sent(&mut rig, list, &[]));
    rig.reply("0", &json(tools));
    for (arguments, values, passes) in [
        ("{'n':42}", &["42"][..], true),
        ("{'n':42}", &["42.0"], true),
        ("{'n':42}", &["=?base64?NDI=?="], true),
        ("{'n':null}", &[], true),
        ("{'n':42}", &[], false),
        ("{'n':42}", &["42.5"], false),
        ("{'n':42}", &["42", "7"], false),
        ("{}", &["42"], false),
    ] {
        assert_eq!(
            is_sent(&mut rig, &call(arguments), values),
            passes,
            "{arguments} {values:?}"
        );
    }
    is_sent(&mut rig, list, &[]);
    rig.reply("0", &json(&tools.replace("x-mcp-header", "title")));
    assert!(is_sent(&mut rig, &call("{'n':42}"), &[]));
}
