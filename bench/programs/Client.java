// Java's clients. For each count on stdin, it does that much work and prints the seconds.
// usage: java Client post|longs HOST PORT
import java.io.DataOutputStream;
import java.net.Socket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Scanner;

public class Client {
  // Its pool keeps one connection for all runs.
  static HttpClient http;

  static void post(String host, int port, int count) throws Exception {
    if (http == null) http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    URI uri = URI.create("http://" + host + ":" + port + "/");
    for (int number = 0; number < count; number++) {
      String body = "0".repeat(500) + number;
      HttpRequest request = HttpRequest.newBuilder(uri).POST(HttpRequest.BodyPublishers.ofString(body)).build();
      String answer = http.send(request, HttpResponse.BodyHandlers.ofString()).body();
      if (!answer.equals(body)) throw new Error("wrong answer");
    }
  }

  static void longs(String host, int port, int count) throws Exception {
    try (Socket server = new Socket(host, port)) {
      DataOutputStream output = new DataOutputStream(server.getOutputStream());
      for (long number = 0; number < count; number++) output.writeLong(number);
    }
  }

  public static void main(String[] words) throws Exception {
    int port = Integer.parseInt(words[2]);
    for (Scanner input = new Scanner(System.in); input.hasNextInt(); ) {
      int count = input.nextInt();
      long start = System.nanoTime();
      if (words[0].equals("post")) post(words[1], port, count);
      else longs(words[1], port, count);
      System.out.println((System.nanoTime() - start) / 1e9);
    }
  }
}
