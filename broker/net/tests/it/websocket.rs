//! WebSocket as a stream of bytes.

use crate::Echo;
use futures_util::{SinkExt, StreamExt};
use sluice_net::{Frames, Limits, WebSocket};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::{Error, Message, client::IntoClientRequest};

fn serve(frames: Frames) -> Echo {
    let websocket = WebSocket { max_message_bytes: 100, ..WebSocket::new(&["v2", "v1"], frames) };
    Echo::start(Limits::default(), |listener| listener.with_websocket(websocket))
}

async fn connect(echo: &Echo, header: &'static str, value: &str) -> Result<WebSocketStream<TcpStream>, Error> {
    let mut request = format!("ws://{}/any/path", echo.address).into_client_request()?;
    request.headers_mut().insert(header, value.parse().unwrap());
    Ok(tokio_tungstenite::client_async(request, TcpStream::connect(echo.address).await?).await?.0)
}

#[tokio::test]
async fn the_best_subprotocol_is_agreed_and_text_goes_out_as_text() {
    let mut echo = serve(Frames::Text);
    let mut client = connect(&echo, "sec-websocket-protocol", "v1,v2").await.unwrap();
    assert_eq!(echo.peers.recv().await.unwrap().websocket.as_deref(), Some("v2"));
    for (sent, echoed) in [(&b"text"[..], Message::text("text")), (b"\xff", Message::binary(&b"\xff"[..]))] {
        client.send(Message::binary(sent)).await.unwrap();
        assert_eq!(client.next().await.unwrap().unwrap(), echoed);
    }
}

#[tokio::test]
async fn an_unknown_subprotocol_or_a_foreign_page_is_refused() {
    let echo = serve(Frames::Binary);
    for (header, value, status) in [("sec-websocket-protocol", "v3", 400), ("origin", "https://app.example", 403)] {
        let Err(Error::Http(response)) = connect(&echo, header, value).await else { panic!("{value} was let in") };
        assert_eq!(response.status(), status);
    }
}

#[tokio::test]
async fn a_message_over_the_limit_ends_the_connection() {
    let mut client = connect(&serve(Frames::Binary), "origin", "http://localhost").await.unwrap();
    client.send(Message::binary(vec![0; 101])).await.unwrap();
    assert!(!matches!(client.next().await, Some(Ok(Message::Binary(_)))));
}

async fn echoed(client: &mut WebSocketStream<TcpStream>, count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < count {
        if let Message::Binary(more) = client.next().await.unwrap().unwrap() {
            bytes.extend(more);
        }
    }
    bytes
}

#[tokio::test]
async fn a_large_message_is_passed_on_before_it_is_whole() {
    let echo = Echo::start(Limits::default(), |listener| listener.with_websocket(WebSocket::new(&[], Frames::Binary)));
    let mut client = connect(&echo, "origin", "http://localhost").await.unwrap();
    let text = "€".repeat(50_000);
    let (mut frame, mut bytes) = (Frame::message(text.clone(), OpCode::Data(Data::Text), true), Vec::new());
    frame.header_mut().mask = Some([1, 2, 3, 4]);
    frame.format(&mut bytes).unwrap();
    client.get_mut().write_all(&bytes[..100_000]).await.unwrap();
    let mut seen = echoed(&mut client, 1).await;
    client.get_mut().write_all(&bytes[100_000..]).await.unwrap();
    seen.extend(echoed(&mut client, text.len() - seen.len()).await);
    assert!(seen == text.as_bytes());
}

#[tokio::test]
async fn fragments_are_joined_around_a_ping_and_count_towards_the_limit() {
    let echo = serve(Frames::Binary);
    let mut client = connect(&echo, "origin", "http://localhost").await.unwrap();
    let fragment = |kind, byte, is_last| Message::Frame(Frame::message(vec![byte; 40], OpCode::Data(kind), is_last));
    for message in [fragment(Data::Binary, 1, false), Message::Ping("hi".into()), fragment(Data::Continue, 2, false)] {
        client.send(message).await.unwrap();
    }
    assert_eq!(echoed(&mut client, 80).await, [[1; 40], [2; 40]].concat());
    client.send(fragment(Data::Continue, 3, true)).await.unwrap();
    assert!(!matches!(client.next().await, Some(Ok(Message::Binary(_)))));
}
